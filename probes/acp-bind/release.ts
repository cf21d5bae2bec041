import { probe } from "../lib/steps.ts";
import { checkBinding } from "./bind.ts";
import { prepareCell } from "./cell.ts";

await probe("acp-bind", () => {
  const { cli, command } = prepareCell();
  return checkBinding(cli, command);
});
