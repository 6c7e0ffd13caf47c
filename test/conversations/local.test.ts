// One file for all of them, since loading the engine takes longer than most of these suites do.
import "./services.ts";
import "./runner.ts";
import "./agents.ts";
import "./composing.ts";
import "./google-search.ts";
import "./plugins.ts";
import "./questions.ts";
import "./adk-faults.ts";
import "./crash.ts";
