import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { brand } from "../lib/parts.js";

export function signInForm(refusal, signIn) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim());
  };
  const field = { name: "token", type: "password", autocomplete: "off", required: true, autofocus: true };
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      h("p.muted", "Open the link that ", h("code", "attemptlog dev"), " prints, or paste a token from ",
        h("code", "attemptlog token"), "."),
      h("label.field", "Token", h("input", { ...field, pattern: "\\s*[\\w.\\-]+\\s*", title: "The token alone" })),
      refusal && h("p.notice.red", { role: "alert" }, sentence(refusal.message)),
      h("button.button.primary", "Sign in"),
    ),
  );
}
