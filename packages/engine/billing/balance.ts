import { emptyMeter, type Meter } from "../../core/values/usage.ts";
import type { Config } from "../host/config.ts";
import type { Key, Table, Write } from "../host/ports.ts";
import { type Document, put, read } from "../store/documents.ts";

/** `month` has the model cost that the host's keys have borne in the last month that had any. */
export type Totals = { used: Meter; chargedMicroUsd: number; month?: { name: string; costMicroUsd: number } };

export const monthOf = (time: number): string => new Date(time).toISOString().slice(0, 7);

/** A prepaid tenant's account. Only a charge on model cost can take it below zero. A tenant without one is billed afterwards. */
export type Balance = Totals & {
  creditMicroUsd: number;
  heldMicroUsd: number;
  /** How many runs wait for credit, and the least that would let one of them go on. */
  waiters: number;
  wantedMicroUsd?: number;
};

const DEFAULT_STEP_MICRO_USD = 100;

export const stepPrice = ({ pricing }: Config): number => pricing?.stepMicroUsd ?? DEFAULT_STEP_MICRO_USD;

export const accountPartition = (tenant: string): string => `account#${tenant}`;

export const balanceKey = (tenant: string): Key => ({ pk: accountPartition(tenant), sk: "balance" });

export const emptyBalance = (): Balance => ({
  used: emptyMeter(),
  chargedMicroUsd: 0,
  creditMicroUsd: 0,
  heldMicroUsd: 0,
  waiters: 0,
});

export const loadBalance = (table: Table, tenant: string): Promise<Document<Balance | undefined>> =>
  read(table, balanceKey(tenant));

/** Reserved slices included. */
export const balanceOf = ({ creditMicroUsd, chargedMicroUsd }: Balance): number => creditMicroUsd - chargedMicroUsd;

export const freeOf = (balance: Balance | undefined): number =>
  balance ? balanceOf(balance) - balance.heldMicroUsd : 0;

export const canWake = (balance: Balance | undefined): boolean =>
  !!balance?.waiters && freeOf(balance) >= (balance.wantedMicroUsd ?? 1);

/** The account is due for as long as a waiting run could go on, so no crash can lose a wake-up. */
export const balanceWrite = (tenant: string, balance: Balance, version: number, now: number): Write =>
  put(balanceKey(tenant), balance, version, { dueAt: canWake(balance) ? now : undefined });
