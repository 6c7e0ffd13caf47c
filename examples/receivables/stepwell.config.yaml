version: "1.0"
agents: ./agents
module: ./app.ts
triggers:
  stripe:
    source: stripe
    secret: { env: STRIPE_WEBHOOK_SECRET }
    routes:
      - when: event == "invoice.payment_failed"
        agent: collect
        variables: { invoice: body.data.object.id }
        metadata: { invoice: body.data.object.id }
        # Stripe tries a payment several times, and the customer is to get one mail.
        dedupeKey: body.data.object.id
      - when: event == "invoice.paid"
        signal: { name: invoice.paid, key: body.data.object.id, data: body.data.object.amount_paid }
