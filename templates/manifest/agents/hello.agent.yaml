# yaml-language-server: $schema=../node_modules/stepwell/dist/schemas/manifest.json
schemaVersion: "1.0"
id: hello
model: { provider: openai, model: gpt-5-mini }
variables:
  - { key: city, type: string, value: Jaipur }
steps:
  - id: greet
    type: prompt
    prompt: Greet someone in {{ city }} as suits the time of day there.
    tools: [local_time]
