import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { brand } from "../lib/parts.js";

// A token alone, or within the printed link, a header or a line of an env file. Each begins with an encoded `{"`.
export const tokenIn = (text) => text.match(/eyJ[\w-]*\.[\w-]+\.[\w-]+/)?.[0];

export function signInForm(refusal, signIn) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value);
  };
  const field = { name: "token", type: "password", autocomplete: "off", required: true, autofocus: true };
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      h("p.muted", "Paste the link that ", h("code", "attemptlog dev"), " prints, or a token from ",
        h("code", "attemptlog token"), "."),
      h("label.field", "Token or link", h("input", field)),
      refusal && h("p.notice.red", { role: "alert" }, sentence(refusal.message)),
      h("button.button.primary", "Sign in"),
    ),
  );
}
