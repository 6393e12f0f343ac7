// The API's reference, drawn from /openapi.json.

import { h, render } from "./lib/dom.js";
import { brand, card, empty, table } from "./lib/parts.js";
import { applyTheme } from "./lib/theme.js";

const METHOD_TONES = { get: "blue", post: "green", put: "amber", delete: "red" };

const APIS = {
  service: {
    title: "HTTP API",
    document: "openapi.json",
    access: "Routes under /v1 need `Authorization: Bearer TOKEN`, with a token from `attemptlog token`.",
    other: h("a", { href: "docs?api=execution" }, "Airflow workers use the Execution API."),
  },
  execution: {
    title: "Execution API",
    document: "execution/openapi.json",
    access: "These routes are under `/execution`, and need an attempt's token.",
    other: h("a", { href: "docs" }, "Everything else is in the HTTP API."),
  },
};
const api = new URLSearchParams(location.search).get("api") === "execution" ? APIS.execution : APIS.service;

const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function type(schema = {}) {
  const choices = schema.anyOf ?? schema.oneOf;
  const name = schema.$ref?.split("/").at(-1);
  if (name) return h("a", { href: `#${name}`, onclick: () => (document.getElementById(name).open = true) }, name);
  if (choices) return choices.map((choice, index) => [index > 0 && " or ", type(choice)]);
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((it) => JSON.stringify(it)).join(", ");
  return schema.type === "array" ? ["list of ", type(schema.items)] : (schema.format ?? schema.type ?? "any");
}

const body = (content = {}) => Object.values(content).map(({ schema }) => type(schema));

function fields(all) {
  const row = ({ name, required, schema, description }) =>
    h(
      "tr",
      h("td", h("code", name), required && h("span.muted", " required")),
      h("td", type(schema)),
      h("td", prose(description ?? schema.description), schema.default != null && ` Default: ${JSON.stringify(schema.default)}`),
    );
  return all.length > 0 && table(["Name", "Type", "Meaning"], all.map(row));
}

function operation(path, method, { description, summary, parameters = [], requestBody, responses }) {
  const answer = ([status, it]) => h("tr", h("td", status), h("td", body(it.content)), h("td", prose(it.description)));
  return h(
    "details",
    h(
      "summary",
      h("span.badge", { class: METHOD_TONES[method] ?? "grey" }, method.toUpperCase()),
      h("code", path),
      h("span.muted", prose(description ?? summary)),
    ),
    fields(parameters),
    requestBody && h("p", "Body: ", body(requestBody.content)),
    table(["Status", "Body", "Meaning"], Object.entries(responses).map(answer)),
  );
}

function model([name, schema]) {
  const field = ([it, its]) => ({ name: it, schema: its, required: schema.required?.includes(it) });
  return h(
    "details",
    { id: name },
    h("summary", h("code", name), h("span.muted", prose(schema.description))),
    fields(Object.entries(schema.properties ?? {}).map(field)) || h("p", type(schema)),
  );
}

function reference({ info, paths, components }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, it]) => operation(path, method, it)),
  );
  return [
    h("h1", `${api.title} ${info.version}`),
    h("p.muted", prose(api.access), " ", api.other),
    card("Routes", h("a", { href: api.document }, "openapi.json"), operations),
    card("Schemas", null, Object.entries(components.schemas).map(model)),
  ];
}

applyTheme();
const content = await fetch(api.document)
  .then((response) => response.json())
  .then(reference, (error) => empty("The reference could not be loaded", error.message));
const navigation = h("nav", h("a", { href: "./" }, "Overview"), h("a", { href: "./#/tasks" }, "Tasks"),
  h("a", { href: "docs", "aria-current": "page" }, "API"));
render(document.getElementById("app"), h("header.top", brand("./"), navigation), h("main", content));
