# A config for context-mode-gateway. It works as it is, and every key is optional.
# A saved edit applies within a second; `ctxmode check` tests one. All the keys are in docs/reference.md.

upstream:
  base_url: https://api.openai.com/v1    # or any OpenAI-compatible server, such as http://127.0.0.1:11434/v1
  # api_key: ${OPENAI_API_KEY}           # left out: each caller's own key is passed on

# Give a model its own address, key or window, by name or glob.
# models:
#   local: {base_url: "http://127.0.0.1:8080/v1", context_window: 8k}
#   claude: {litellm: anthropic/claude-sonnet-4-5, api_key: "${ANTHROPIC_API_KEY}"}

# Gateway keys, by tenant. Callers send one instead of the provider's key.
# keys:
#   team: ${TEAM_KEY}

store: sqlite:///ctxmode.db              # beside this file

default_policy: chat

policies:
  chat:
    extends: hybrid                      # built in: full, window, summary, retrieval, hybrid, agent
    budget: 16k                          # for the whole request; a smaller model window lowers it
    # summary: {model: gpt-4o-mini}      # always have notes written, and by this model
    # past_chats: {}                     # remember a user's other chats, by X-User-Id
    # retrieval: false                   # a mapping turns a layer on, false turns it off
    # knowledge:                         # after `ctxmode kb add ./manuals --collection manual`
    #   collections: [manual]
    #   embeddings: {}                   # search by meaning too, with a model that runs here

  brief:                                 # a client asks for it with `X-Context-Policy: brief`
    extends: chat
    budget: 4k
    window: {turns: 6, slack: 6}         # six turns, growing to twelve between cuts so that the cache holds

# The first route that matches chooses the policy.
routes:
  - when: {tools: true}
    use: agent
