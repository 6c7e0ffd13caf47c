import * as z from "zod";
import { StepwellError } from "../../../core/values/errors.ts";
import { statement, statementCsv, statementRow, usageOf, usageView } from "../../billing/statements.ts";
import { loadAccount, monthsCost } from "../../billing/terms.ts";
import { unexportedOf } from "../../billing/unexported.ts";
import { type Route, route } from "../api/route.ts";

const day = z.iso.date("Write a day as YYYY-MM-DD").optional();

export const usageRoutes: Route[] = [
  route({
    method: "GET",
    path: "/v1/usage",
    summary: "Get the tenant's totals and balance",
    result: usageView,
    async handle({ engine: { table, host, clock }, caller: { tenant } }) {
      const { limits } = (await loadAccount(table, tenant)).terms;
      return {
        ...(await usageOf(table, tenant)),
        limits,
        monthModelCostMicroUsd: limits?.monthlyModelCostUsd && (await monthsCost(table, tenant, clock.now())),
        unexported: host.config.billing?.stripe && (await unexportedOf(table, tenant)),
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/usage/statement",
    summary: "Get usage by day, agent or run, as JSON or CSV",
    query: z.strictObject({
      by: z.enum(["day", "agent", "run"]).default("day"),
      from: day,
      to: day,
      format: z.enum(["json", "csv"]).default("json"),
    }),
    result: z.object({ rows: z.array(statementRow) }),
    async handle({ engine, caller, context, query: { by, from, to, format } }) {
      if (from && to && from > to)
        throw new StepwellError(
          "invalid",
          "REQUEST_INVALID",
          `The period ends on ${to}, before it begins on ${from}. Swap the two.`,
        );
      const rows = await statement(engine.table, caller.tenant, by, from, to);
      return format === "csv"
        ? context.body(statementCsv(rows, by), 200, { "content-type": "text/csv; charset=utf-8" })
        : { rows: rows.map(({ firstDay: _, lastDay: __, ...row }) => row) };
    },
  }),
];
