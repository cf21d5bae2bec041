// Codex groups its tools in namespaces, which aimock drops. They pass through it as NAMESPACE__TOOL.

type Tool = { type?: string; name?: string; tools?: Tool[] };

/** Gives the request without namespaces, and a function that puts them back into its answer. */
export function flattenTools(body: string): { body: string; restore(answer: string): string } {
  if (!body.includes('"type":"namespace"')) return { body, restore: (answer) => answer };
  const request: { tools?: Tool[] } = JSON.parse(body);
  const spellings = new Map<string, string>();
  request.tools = request.tools?.flatMap((group) => {
    if (group.type !== "namespace") return group;
    return (group.tools ?? []).map((tool) => {
      const name = `${group.name}__${tool.name}`;
      spellings.set(`"name":"${name}"`, `"namespace":"${group.name}","name":"${tool.name}"`);
      return { ...tool, name };
    });
  });
  return {
    body: JSON.stringify(request),
    restore: (answer) => answer.replace(/"name":"[^"]+"/g, (name) => spellings.get(name) ?? name),
  };
}
