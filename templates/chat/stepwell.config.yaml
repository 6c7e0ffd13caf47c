# yaml-language-server: $schema=./node_modules/stepwell/dist/schemas/config.json
version: "1.0"
module: ./app.ts
