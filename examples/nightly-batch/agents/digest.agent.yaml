schemaVersion: "1.0"
id: digest
description: Rates the day's reviews, and files a digest that also lists those it could not rate.
model: offline/rater
variables:
  - { key: scheduledFor, type: string, requiresOverride: true }
steps:
  - { id: load, type: tool, tool: list_reviews, input: { before: "{{ scheduledFor }}" }, outputVariable: reviews }
  - id: each
    type: loop
    loop: { source: reviews, concurrency: 4, onItemError: skip, errorsVariable: unrated }
    outputVariable: ratings
    steps:
      - id: rate
        type: prompt
        prompt: "Rate this review from 1 to 5 stars: {{ item }}"
        outputSchema: { type: object, properties: { stars: { type: integer } }, required: [stars] }
  - id: file
    type: tool
    tool: file_digest
    input: { night: "{{ scheduledFor }}", ratings: "{{ ratings }}", unrated: "{{ unrated }}" }
