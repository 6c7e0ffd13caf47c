# yaml-language-server: $schema=../node_modules/stepwell/dist/schemas/manifest.json
schemaVersion: "1.0"
id: review-order
model: openai/gpt-5-mini
variables:
  - { key: order, type: object, requiresOverride: true }
steps:
  - { id: history, type: tool, tool: past_orders, input: { customer: "{{ order.customer }}" }, outputVariable: history }
  - id: note
    type: prompt
    prompt: "Write a one-line packing note for {{ order }}. The customer has ordered {{ history.count }} times before."
    outputVariable: note
  - { id: check, type: approval, when: order.total > 1000, prompt: "Ship the order {{ order.id }}? {{ note }}" }
  - {
      id: ship,
      type: webhook,
      connection: warehouse,
      url: /shipments,
      body: { order: "{{ order.id }}", note: "{{ note }}" },
    }
