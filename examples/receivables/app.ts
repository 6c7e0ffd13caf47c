import { scriptedModel } from "stepwell/testing";
import { collect } from "./collect.ts";
import { findOrder, sendMail, sendReminder } from "./tools.ts";

export const agents = [collect];
export const tools = [findOrder, sendMail, sendReminder];

/** Stands in for a model when there is no API key: `--model offline/writer`. */
export const providers = {
  offline: scriptedModel(({ prompt }) => `Please pay ${/\$\d+/.exec(prompt)?.[0]}. Thank you!`),
};
