// A chat channel with no service behind it, whose conversations can be bound to a session.
import { getSessionBindingService } from "openclaw/plugin-sdk/conversation-runtime";

const id = "probe-chat";

const channel = {
  id,
  meta: { id, label: id, selectionLabel: id, docsPath: "/channels", blurb: "A test channel." },
  capabilities: { chatTypes: ["direct"] },
  config: { listAccountIds: () => ["default"], resolveAccount: () => ({ accountId: "default" }) },
  conversationBindings: { supportsCurrentConversationBinding: true },
  bindings: {
    resolveCommandConversation: ({ originatingTo }) => ({ conversationId: originatingTo }),
  },
};

export default {
  id,
  name: id,
  register(api) {
    api.registerChannel({ plugin: channel });
    // A channel looks up the bound session before it hands a message to OpenClaw.
    api.registerGatewayMethod(`${id}.route`, ({ params, respond }) => {
      const conversation = { channel: id, accountId: "default", conversationId: params.to };
      const binding = getSessionBindingService().resolveByConversation(conversation);
      respond(true, { sessionKey: binding?.targetSessionKey ?? "main" });
    });
  },
};
