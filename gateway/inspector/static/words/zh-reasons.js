// Snapshots and `why` give their reasons in English. A pattern's groups are translated in turn, and a reason that
// matches none is shown as it was given.

const PHRASES = {
  "in the window": "在窗口内",
  "it began the turn that the window opens in": "窗口起始轮次的第一条消息",
  "the budget was reached": "达到预算上限",
  "the budget, less retrieval's share, was reached": "达到预算上限（已扣除检索份额）",
  "the summary has an entry from it": "摘要中有来自它的条目",
  "an old result": "较早的工具结果",
  "too large to fit": "太大，放不下",
  "the rule for this tool": "按此工具的规则处理",
  "the default policy": "默认策略",
  "the X-Context-Policy header": "X-Context-Policy 请求头",
  "the policy's budget": "策略的预算",
  "the policy's budget; the model's window is not known": "策略的预算；模型窗口未知",
  "there is no session id": "没有会话 ID",
  "the request holds an earlier turn": "请求中带有之前的轮次",
  "this session's client has sent its own history before": "此会话的客户端之前发送过自己的历史",
  "the request begins the thread": "此请求是对话的开头",
  "appended to the stored thread": "追加到已保存的对话",
  "the history was not searched": "未检索历史",
  "nothing has left the window": "还没有消息离开窗口",
  "the turn is about what is in the window": "本轮谈的是窗口内的内容",
  "nothing earlier matches the turn": "更早的内容与本轮不匹配",
  "the question was asked before": "这个问题之前问过",
  "no earlier message stands out": "没有明显相关的早期消息",
  "a follow-up on an earlier subject": "对早先话题的追问",
  "the turn asks about something earlier": "本轮在询问早先的内容",
  "the turn touches on something earlier": "本轮涉及早先的内容",
  "the turn asks for nothing earlier": "本轮不需要早先的内容",
  "The user said it": "用户提到它",
  "The assistant said it": "助手提到它",
  "A tool returned it": "工具返回了它",
  "the window": "窗口",
  "the summary": "摘要",
  "the profile": "用户画像",
  "the documents": "知识库",
  "the system prompt": "系统提示词",
  "the tool definitions": "工具定义",
  "the policy's instructions": "策略的固定指令",
  "the references kept from dropped steps": "工具结果引用",
  "other entries took its room, a later statement replaced it, or it was struck":
    "被其他条目挤出、被之后的说法取代，或被手动删除",
  "it quoted another part of that message": "引用的是该消息的其他部分",
  "was replaced by a stub, as an old tool result": "作为较早的工具结果被替换为占位内容",
  "the client sent another system prompt": "客户端发送了另一个系统提示词",
  "the client sent no system prompt, and it holds the history, so none was added":
    "客户端自己保存历史却没有发送系统提示词，网关也不会补上",
  "It is only in the last reply. No request has followed that.": "它只出现在最后一条回复中，之后没有新的请求。",
  "It was not said in that session, nor sent in any of its requests.": "该会话中没有提到它，其请求中也从未发送过它。",
  "It may be an unrelated chat. If not, that is why it lacks the text.": "它可能是无关的对话；如果不是，这就是缺少这段文字的原因。",
  "It may be an unrelated chat, or someone else's. If not, that is why it lacks the text.":
    "它可能是无关的对话，或属于别人；如果不是，这就是缺少这段文字的原因。",
  "That is a separate session, which does not have the text.": "那是另一个会话，其中没有这段文字。",
  "It quotes a reply from the session that has the text, but is separate and lacks the text.":
    "它引用了含有这段文字的会话中的回复，却是另一个会话，其中没有这段文字。",
  "from the same user": "同一用户",
  "with the same key": "同一密钥",
  "the client dropped the start of its own history. `history: gateway` would restore it":
    "客户端丢掉了自己历史的开头。设置 `history: gateway` 可以补回",
  "the conversation started afresh after the policy's idle_timeout": "超过策略的 idle_timeout 后，对话重新开始",
  "was too large to fit, and the part with the text was left out": "太大放不下，含有这段文字的部分被省略",
  "documents are searched afresh for each turn, and its passage was not chosen for this one":
    "每一轮都会重新检索文档，本轮没有选中它所在的段落",
  "the turn has no subject to search for": "本轮没有可供检索的主题",
  "there are no documents to search": "没有可检索的文档",
  "no passage matches the turn": "没有段落与本轮匹配",
  "other passages of that document were sent": "发送的是该文档的其他段落",
  "the question did not match that document": "问题与该文档不匹配",
  "The last request searched no documents.": "最后一个请求没有检索文档。",
  "No recorded request held it. Name a session to learn why it was passed over.":
    "没有任何已记录的请求包含它。在某个会话中追查，可得知它为何未被选中。",
  "retrieval": "检索",
  "a pin": "置顶",
  "A pin (POST /context/pins) is never cut.": "置顶内容（POST /context/pins）永不裁剪。",
  "Name this session to learn which setting would keep it.": "在该会话中追查，可得知哪项设置能保留它。",
};

const exactly = (text) => new RegExp(`^${text.replace(/[().]/g, "\\$&")}$`);

export default [
  ...Object.entries(PHRASES).map(([english, chinese]) => [exactly(english), () => chinese]),
  [/^(?:left the window|was cut) when (.*)$/, (why) => `因${why}而离开窗口`],
  [/^it was past (window\.turns .*)$/, (limit) => `超出 ${limit} `],
  [/^(window\.tokens .*) was reached$/, (limit) => `达到 ${limit} `],
  [/^retrieval found it for this turn \(score (.*)\)$/, (score) => `本轮检索到了它（得分 ${score}）`],
  [/^route ("[^"]*"|\d+)$/, (name) => `路由 ${name}`],
  [/^continues the stored thread from message (\d+)$/, (n) => `从第 ${n} 条消息起接续已保存的对话`],
  [
    /^rules alone stand in for messages (\d+) to (\d+) of the summary$/,
    (a, b) => `第 ${a} 至 ${b} 条消息的摘要暂由规则代替`,
  ],
  [/^the summariser has failed (\d+) time\(s\) in a row: (.*)$/s, (n, error) => `摘要模型已连续失败 ${n} 次：${error}`],
  [
    /^(The user said it|The assistant said it|A tool returned it) in message (\d+): (".*")$/s,
    (who, n, text) => `${who}，在第 ${n} 条消息：${text}`,
  ],
  [/^It is in ([\d,]+) later messages? too\.$/, (n) => `之后还有 ${n} 条消息包含它。`],
  [/^turns? ([\d, …-]+)$/, (n) => `第 ${n} 轮`],
  [/^requests? ([\d, …-]+)$/, (n) => `第 ${n} 个请求`],
  [
    /^The model saw it through (.*) in ([\d,]+) requests?: (.*)\.$/,
    (layer, n, turns) => `模型在 ${n} 个请求中通过${layer}看到了它：${turns}。`,
  ],
  [/^The model saw it through (.*) in (requests? .*)\.$/, (layer, which) => `模型在${which}中通过${layer}看到了它。`],
  [/^It left (.*) at (\w+ \d+): (.*)\.$/, (layer, when, why) => `它在${when}离开${layer}：${why}。`],
  [/^message (\d+) ((?:left|was) .*)$/, (n, what) => `第 ${n} 条消息${what}`],
  [
    /^The last request \((\w+ \d+), policy (.*)\) did not hold it: (.*)\.$/,
    (which, policy, why) => `最后一个请求（${which}，策略 ${policy}）中没有它：${why}。`,
  ],
  [
    /^The last request \((\w+ \d+), policy (.*)\) held it, through (.*)\.$/,
    (which, policy, layer) => `最后一个请求（${which}，策略 ${policy}）通过${layer}包含了它。`,
  ],
  [/^it chose ([\d,]+) other passages?$/, (n) => `选中了其他 ${n} 段`],
  [
    /^it found the message \(score (.*)\), but had no room for it$/,
    (score) => `找到了该消息（得分 ${score}），但没有空间`,
  ],
  [
    /^it is on a branch that was left when message (\d+) was .*$/,
    (n) => `第 ${n} 条消息被修改或重新生成后，它留在了被放弃的分支上`,
  ],
  [/^(.*) \(the policy changed from (.*) to (.*)\)$/, (why, from, to) => `${why}（策略由 ${from} 变为 ${to}）`],
  [
    /^A request (.*) had no X-Session-Id, so it got no history but what it sent itself\. (.*)$/,
    (who, rest) => `${who}的一个请求没有 X-Session-Id，因此只有它自己携带的历史。${rest}`,
  ],
  [
    /^It was said with no X-Session-Id\. A request (.*) had (".*")\. (.*)$/,
    (who, id, rest) => `提到它时没有 X-Session-Id，而${who}的一个请求使用了 ${id}。${rest}`,
  ],
  [
    /^A request (.*) had another session id, (".*")\. (.*)$/,
    (who, id, rest) => `${who}的一个请求使用了另一个会话 ID ${id}。${rest}`,
  ],
  [
    /^The id (".*") was also used with another (\S+) \((.*), not (.*)\)\. (.*)$/,
    (id, what, theirs, ours, rest) => `ID ${id} 也被另一个 ${what} 使用过（${theirs}，而非 ${ours}）。${rest}`,
  ],
  [
    /^The last request had no system prompt\. The client last sent one at (.*)\.$/,
    (when) => `最后一个请求没有系统提示词。客户端最后一次发送它是在${when}。`,
  ],
  [/^Retrieval did not bring it back: (.*)\.$/, (why) => `检索没有把它带回：${why}。`],
  [
    /^(`.*`) in policy (.*) would have sent it, through (.*)\.$/,
    (setting, policy, layer) => `在策略 ${policy} 中设置 ${setting}，即可通过${layer}发送它。`,
  ],
  [
    /^(".*") is in no message, prompt, summary, pin or document\. Try fewer words\.$/s,
    (text) => `消息、提示词、摘要、置顶和文档中都没有 ${text}。请试试更少的词。`,
  ],
  [/^(\d+) of (\d+) candidates are relevant$/, (some, all) => `${all} 个候选段落中有 ${some} 个相关`],
  [
    /^It is in the document (.*), of collection (\S+): (".*")$/s,
    (name, collection, text) => `它在知识库 ${collection} 的文档 ${name} 中：${text}`,
  ],
  [/^It is in (the system prompt|the tool definitions): (".*")$/s, (where, text) => `它在${where}中：${text}`],
  [/^It is in (?!a \w+ message)(.*)\.$/, (where) => `它在 ${where} 中。`],
  [
    /^For the last request, (.*)\. `ctxmode kb search` tries other wordings and options\.$/,
    (why) => `对于最后一个请求，${why}。可用 \`ctxmode kb search\` 尝试其他说法和选项。`,
  ],
  [
    /^that document was a candidate \(score (.*)\), and was turned down or had no room$/,
    (score) => `该文档是候选（得分 ${score}），但被排除或没有空间`,
  ],
  [
    /^Policy (.*) does not search that collection\. Add (`.*`)\.$/,
    (policy, setting) => `策略 ${policy} 不检索该知识库。请添加 ${setting}。`,
  ],
  [
    /^No policy searches that collection\. Add (`.*`) to one\.$/,
    (setting) => `没有策略检索该知识库。请为某个策略添加 ${setting}。`,
  ],
  [/^(the window|the summary|retrieval) and (.*)$/, (one, others) => `${one}和${others}`],
];
