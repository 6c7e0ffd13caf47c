import type { ComponentChildren, JSX } from "preact";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { count, duration, money, words } from "../format.ts";
import { Badge } from "../parts/figures.tsx";
import { Download, Text, Value } from "../parts/value.tsx";
import { runLink } from "../place.ts";
import { endOf, type Shown, type Span, stateOf, workOf } from "../timeline/span.ts";
import { RunInputView } from "./input.tsx";
import { Transcript } from "./transcript.tsx";

const SHOWN_NOTES = 100;
const RESPONSE_LENGTH = 200_000;

const TITLES: Partial<Record<Span["kind"], [input: string, output: string]>> = {
  tool: ["Arguments", "Result"],
  approval: ["Asked", "Response"],
  iteration: ["Item", "Result"],
};

const Section = ({ title, children }: { title: string; children: ComponentChildren }): JSX.Element | null =>
  children ? (
    <section aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  ) : null;

const show = (shown: Shown | undefined): ComponentChildren =>
  shown?.url ? (
    <Download url={shown.url} name="value.json" label="Download (over 1 MB)" />
  ) : (
    shown && <Value of={shown.value} />
  );

function factsOf(span: Span, now: number): string {
  const { inputTokens = 0, outputTokens = 0, totalTokens, costMicroUsd } = span.usage ?? {};
  const work = workOf(span);
  const facts = [
    new Date(span.start).toLocaleTimeString(),
    work === undefined ? "not called" : duration(endOf(span, now) - work),
    totalTokens && `${count(inputTokens)} tokens in, ${count(outputTokens)} out`,
    costMicroUsd && money(costMicroUsd),
    span.kind === "approval" && span.hint,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** All that is known of one span. `run` is given when the span is the page's run itself. */
export function Inspector({ span, now, run }: { span: Span; now: number; run?: RunView }): JSX.Element {
  const { kind, error, notes, text, reasoning } = span;
  const state = stateOf(span);
  const [inputTitle, outputTitle] = TITLES[kind] ?? ["Input", "Output"];
  const step = kind === "model" ? span.parent : span;
  return (
    <aside class="inspector" aria-label="Details">
      <header>
        <h2>{span.label}</h2>
        <Badge state={state}>
          {span.hint === "skipped" ? "Skipped" : run?.status === "queued" ? "Queued" : (span.outcome ?? words(state))}
        </Badge>
        <p class="muted">{factsOf(span, now)}</p>
      </header>
      {span.runId && !run && <a href={runLink(span.runId)}>Open the sub-run</a>}
      <Section title="Error">
        {error && (
          <p class="notice failed">
            {error.message} <code class="muted">{error.code}</code>
          </p>
        )}
      </Section>
      <Section title="Thrown at">{span.stack && <pre>{span.stack}</pre>}</Section>
      <Section title="What happened">
        {notes.length > 0 && (
          <ol class="notes">
            {notes.slice(-SHOWN_NOTES).map(({ at, text }, index) => (
              <li key={index}>
                <span class="muted">+{duration(at - span.start)}</span> <span>{text}</span>
              </li>
            ))}
          </ol>
        )}
      </Section>
      <Section title={inputTitle}>{span.runId ? <RunInputView runId={span.runId} /> : show(span.input)}</Section>
      <Section title="Reasoning">{reasoning && <Text of={reasoning} />}</Section>
      <Section title="Response">
        {text && (
          <div class={state === "running" ? "streaming" : undefined}>
            <Text of={text} length={RESPONSE_LENGTH} />
          </div>
        )}
      </Section>
      <Section title={outputTitle}>{show(span.output)}</Section>
      <Section title="Metadata">{run?.metadata && <Value of={run.metadata} />}</Section>
      <Section title={kind === "model" ? "The step's messages" : "Messages"}>
        {step?.transcript && <Transcript {...step.transcript} version={`${step.children.length} ${step.end}`} />}
      </Section>
    </aside>
  );
}
