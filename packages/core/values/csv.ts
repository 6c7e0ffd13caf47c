/** A spreadsheet runs such text as a formula. A sign before digits alone is a number or a telephone's. */
const FORMULA = /^(\s*[=@＝＠]|[\t\r\n]|\s*[+\-＋－](?![\d\s().,-]*$))/;

/** Text as a spreadsheet will show it, and not run it. */
export const inertCell = (text: string): string => (FORMULA.test(text) ? `'${text}` : text);

export const quoteCell = (text: string): string => `"${text.replaceAll('"', '""')}"`;
