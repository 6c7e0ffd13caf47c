# yaml-language-server: $schema=./node_modules/stepwell/dist/schemas/config.json
version: "1.0"
agents: ./agents
module: ./app.ts
triggers:
  # The shop posts to /v1/hooks/new-order, with the HMAC of the body in x-signature.
  new-order:
    source: hmac
    header: x-signature
    secret: { env: SHOP_SECRET }
    when: body.total > 0
    agent: review-order
    variables: { order: body }
    metadata: { order: body.id }
    # However often an order is delivered, it starts one run.
    dedupeKey: body.id
connections:
  warehouse: { driver: http, url: "https://warehouse.example" }
