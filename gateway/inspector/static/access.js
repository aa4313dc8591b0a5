// The admin token: from a link or a form, and kept only once the gateway has taken it.

import { probe, to, token, Unauthorised } from "./api.js";
import { h } from "./dom.js";
import { t } from "./language.js";

let offered = null;

/** Returns false if a token was offered and is wrong. The one that was kept before then stays. */
export async function takeToken() {
  if (location.hash.startsWith("#token=")) {
    offered = new URLSearchParams(location.hash.slice(1)).get("token");
    history.replaceState(history.state, "", to("overview"));
  }
  if (offered === null) return true;
  try {
    await probe(undefined, offered);
    token.set(offered);
  } catch (error) {
    if (!(error instanceof Unauthorised)) throw error;
  }
  const taken = token.get() === offered;
  offered = null;
  return taken;
}

export function signIn(wasWrong, done) {
  const input = h("input", { type: "password", required: true, "data-focus": "", "aria-label": t("token") });
  const onsubmit = (event) => {
    event.preventDefault();
    const [given, inLink] = input.value.trim().split("#token=");
    offered = inLink ? new URLSearchParams(`token=${inLink}`).get("token") : given;
    done();
  };
  return h(
    "section.card.narrow",
    h("h1", t("token")),
    (wasWrong || token.get()) && h("p.bad", { role: "alert" }, t("token.wrong")),
    h("p", t("token.help"), " ", h("code", "ctxmode inspector")),
    h("form.search", { onsubmit }, input, h("button", t("open"))),
  );
}
