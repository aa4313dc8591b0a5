// The interface's words and numbers, in the language that was chosen, or else the browser's.

import en from "./words/en.js";
import zh from "./words/zh.js";

const CHOICE = "ctxmode.language";

export const language = localStorage.getItem(CHOICE) ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en");
const words = language === "en" ? en : zh;

export function switchLanguage() {
  localStorage.setItem(CHOICE, language === "en" ? "zh-CN" : "en");
  location.reload();
}

/** `{0}` takes the first value, and so on. `{0|one|many}` takes a word by it. */
export function t(key, ...values) {
  return words[key].replace(/\{(\d)(?:\|([^|]*)\|([^}]*))?\}/g, (_, n, one, many) => {
    if (one !== undefined) return values[n] === 1 ? one : many;
    return typeof values[n] === "number" ? number(values[n]) : values[n];
  });
}

/** The word for one of the gateway's names, such as a flag. One that is not known here is shown as it is. */
export function named(family, name) {
  return words[`${family}.${name}`] ?? name;
}

const numeric = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format.format(value));
};
const dated = (options) => {
  const format = new Intl.DateTimeFormat(language, { hourCycle: "h23", ...options });
  return (seconds) => format.format(seconds * 1000);
};
const cents = numeric({ style: "currency", currency: "USD" });
const fractions = numeric({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });

export const number = numeric({ maximumFractionDigits: 2 });
export const compact = numeric({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = numeric({ style: "percent", maximumFractionDigits: 1 });
export const dollars = (value) => (value && Math.abs(value) < 0.1 ? fractions(value) : cents(value));
export const moment = dated({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const minute = dated({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
export const day = dated({ month: "short", day: "numeric", timeZone: "UTC" });
export const dayAndYear = dated({ dateStyle: "medium" });
