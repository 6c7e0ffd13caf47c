version: "1.0"
agents: ./agents
module: ./app.ts
schedules:
  digest: { cron: "30 2 * * *", timeZone: Europe/Berlin, agent: digest }
