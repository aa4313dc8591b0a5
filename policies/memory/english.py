"""How people introduce themselves and give standing instructions in English.

Each cue is tried at the start of a clause, after `LEAD`, and the first that matches decides.
"""

from policies.memory.names import GIVEN

LANGUAGES = (
    "english|chinese|mandarin|cantonese|french|german|spanish|italian|portuguese|dutch|russian|japanese|korean|arabic|"
    "hindi|turkish|polish|swedish|norwegian|danish|finnish|greek|hebrew|thai|vietnamese|indonesian|ukrainian|czech"
)
LENGTHS = r"short(?:er)?|brief(?:ly|er)?|concise(?:ly)?|terse|succinct|long(?:er)?|detailed|verbose|wordy|lengthy"
SCOPE = (
    r"from (?:now|here|this point|today) on(?:wards?| out)?|from now|(?:going|moving) forwards?|in (?:the )?future|"
    r"henceforth|hereafter|at all times|by default|as a rule|no matter what|any ?more|ever again|"
    r"for the rest of (?:this|the|our) \w+|(?:in|for|throughout|during) (?:this|our) (?:whole )?(?:chat|conversation|"
    r"session|thread)|(?:every|each|any) ?time (?:you|i ask)|whenever you|"
    r"when(?:ever)? (?:you (?:write|answer|reply|respond|give|show|explain|use|quote|mention|make|suggest|are unsure)|"
    r"i ask|i say|i send|writing|answering|replying)|"
    r"if i (?:ask|say|send)(?! for a )|(?:every|each|all|any)"
    r"(?: of)?(?: your)? (?:answer|repl(?:y|ie)|response|message)s?|"
    r"your (?:answers|replies|responses|messages)"
)
LOCAL = (
    r"\b(?:for now|for the moment|today|tonight|for the rest of|until|"
    r"(?:this|our) (?:whole )?(?:chat|conversation|session|thread|task|project|repo|document|game|story|exercise))\b"
)
ONCE = (
    r"\b(?:this time|(?:just|only) (?:this )?once|(?:for|on|in) this (?:one|question|answer|reply|message)|"
    r"just yet|right now|(?:answer|explain|say|write|put) (?:this|that))\b"
)
CORRECTION = (
    r"\b(?:actually|instead|rather than|no longer|any ?more|on second thoughts?|scratch that|correction|i meant?|"
    r"chang(?:e|ed|ing)|switch(?:ed)?|updated?|moved|wrong|mistake|typo|forget|disregard|never ?mind|after all|"
    r"make (?:it|that)|again|drop (?:the|that))\b"
)
PASSING = (
    r"\b(?:hotel|hostel|airbnb|motel|desk|office|floor|tonight|tomorrow|temporarily|for now|part[- ]time|"
    r"(?:this|next|for a|for the) (?:week(?:end)?|month|summer|winter|while)|weekends|on \w+days|in (?:the|this|"
    r"my) game)\b"
)
"""Marks a place or a job as held in passing, or beside the main one."""
MOVING = r"\b(?:moved?|relocated?)\b"
RESETTLED = r"\b(?:moved house|now live|(?:live|living|based) in (?-i:[A-Z])[\w ]{1,30} now)\b"
COMPOSING = (
    r"(?<![@.])\b(?:write|draft|compose|story|poem|essay|novel|character|role-?play|pretend|imagine|suppose|"
    r"example|sample|"
    r"template|translat\w+|grammar|sentence|proofread)\b"
)
"""In a message about a text, "I" may be somebody in that text."""
RETRACTING = (
    r"\b(?:forget|disregard|ignore|scratch|drop|cancel|remove|delete|erase|never ?mind|take back|told|tell|earlier|"
    r"rules?|instructions?|thing|everything|longer|any ?more|these days|nowadays|stop|quit|keep|started|back|"
    r"ok(?:ay)?|oh|well|btw|sorry|thanks|answering|replying|respond(?:ing)?|dont|im)\b"
)
SUBJECTS = (
    (r"where i live|\b(?:home )?address\b(?! me)|\blocation\b|\b(?:live|living|based) in\b", " home "),
    (r"where i work|\bwork(?:ing)? (?:at|for)\b", " employer "),
    (r"how old i am", " age "),
    (r"\b(?:phone|mobile|cell)(?: number)?\b", " phone "),
    (r"\bvegetarian\b", " vegetarian eat meat "),
    (r"\bvegan\b", " vegan eat meat dairy eggs "),
    (r"\bpescatarian\b", " pescatarian eat meat "),
    (r"\ballerg\w+", " allergy "),
)
"""The different words in which one thing is stated and taken back."""
CONDITION = r"\b(?:if|when|whenever|unless|except|but|until|otherwise|while)\b"
STYLE = (
    r"markdown|emoji|emoticon|bullet|tables\b|a table\b|headings|headers|bold|italics|formatting|plain ?text|jargon|"
    r"latex|code blocks?|numbered lists?|lists\b|em[- ]?dash|exclamation|disclaimer|preamble|apolog|small talk|slang|"
    r"metric|imperial|celsius|fahrenheit|24-hour|spelling|(?:formal|informal|casual|friendly) (?:tone|language)|"
    r"(?:plain|simple|british|american) (?:english|language|words)|json\b|abbreviations|acronyms|all caps|citations"
)
ADDRESSED = rf"\b(?:please|pls|you|your|answers?|repl(?:y|ies)|respon(?:d|ses?))\b|\b(?:{STYLE})"
NARRATION = r"(?:\w+: )?(?:(?:and|but|so|yeah|well),? )?(?:i|we|they|he|she|people|it|that|my \w+)\b"
FILLER = (
    "a about actually again all also always an and answer answers any anymore are at avoid be but by can could d "
    "default do don dont ever feel fine for forward free from future go going here i in include instead is it just "
    "keep kindly like ll m make me messages more my need never no not now of ok okay on only out please pls prefer put "
    "quit rather replies reply respond response responses s should speak stop sure switch t talk thanks that the times "
    "to use using want with would write you your ahead back let lets may must start"
)

LEAD = (
    r"(?:(?:hi|hello|hey|there|oh|ok(?:ay)?|yes|yeah|sure|so|and|also|but|well|btw|by the way|fyi|actually|sorry|now|"
    r"just|then|please|pls|plz|kindly|just so you know|for the record|for context|remember (?:that|to)|"
    r"(?:note|keep in mind|bear in mind) that|(?:make|be) sure (?:to|that you|you)|try to|"
    r"(?:can|could|would|will) you(?: mind)?|i(?: want| need|'d like| would like| expect| told| asked) you(?: to)?|"
    r"i(?:'d| would) (?:rather|prefer(?: that| if| it if)?|appreciate it if) you|"
    r"you (?:must|should|need to|have to|are to)|from (?:now|here) on(?: out)?|(?:going|moving) forwards?|"
    r"it(?:'d| would) (?:be \w+|help) if you(?: could| would)?|i(?:'d| would) (?:love it|like it|be grateful) if you|"
    r"it(?:'s| is) (?:\w+ )?(?:important|essential|crucial) (?:that you|to)|only ever|"
    r"in (?:the )?future|henceforth) ){0,5}"
)

_GAP = r"[^,;.!?]{0,50}?"
_END = r"(?= ?(?:$|[,.;:!)—–-]|(?:and|but|from|here|with|at|in|on|by|who|so|please|now|instead|speaking|again)\b))"
_I_AM = r"(?:i'm|i am|im) (?:actually |also |currently |now |still )?"
_REPLIES = r"(?:answers|replies|responses|messages|explanations|output|summaries)"
_NOT_A_NAME = (
    rf"(?!(?:{LANGUAGES}|american|british|canadian|australian|indian|irish|mexican|african|asian|european|christian|"
    r"muslim|jewish|catholic|ok|okay|so|not|very|really|sorry|fine|good|great|sure|done|back|here|ready|happy|glad|"
    r"tired|just|going|confused|new|in|on|at|the|a|an|when|if|later|tomorrow|today|tonight|now|asap|any\w*|after|"
    r"before|once|crazy|old|what|this|that|it|maybe|sometime|soon|please|and|or|about|(?:mon|tues|wednes|thurs|fri|"
    r"satur|sun)day|same|right|nothing|no|all|over|still|vip|vegan|vegetarian|allergic|wrong|spel+(?:ed|t)|missing|"
    r"misspel\w+|stuck|lost|locked|blocked|unable|unsure|sick|ill|late|busy|bored|angry|upset|sad|afraid|worried|"
    r"curious|interested|excited|frustrated|annoyed|disappointed|finished|looking|trying|getting|having|working|"
    r"waiting|using|running|wondering|home|out|off|offline|online|pregnant|diabetic|hungry)\b)"
)
_NAME = rf"{_NOT_A_NAME}\"?(?-i:[A-ZÀ-Þ][a-zß-ž'.][\w'.-]*(?: (?:[A-ZÀ-Þ][\w'.-]*|van|von|de|da|bin|al)){{0,3}})\"?"
_NAME_END = r"(?! (?:on|in|at|by|with) (?!the way)(?-i:[a-z]))" + _END
"""In "I'm Keen on it", the small word after the preposition shows that the capital was a slip."""
_ILLNESS = (
    r"(?:allergic|vegan|vegetarian|pescatarian|diabetic|co?eliac|asthmatic|epileptic|\w+[ -]intolerant|"
    r"(?:gluten|dairy)[ -]free|colou?r[ -]?blind|deaf|blind\b|dyslexic|autistic|hard of hearing|left-handed)"
)
_DEGREE = r"(?:an? )?(?:\w+ly |strict |type[ -]\w{1,3} |[\w-]+ (?:weeks|months) )?"
_KIN = r"(?:wife|husband|partner|son|daughter|kid|child|baby|mum|mom|mother|dad|father|[a-z]*friend|sister|brother)"
_STREET = (
    r"\d{1,5}[a-z]?,? (?:[\w'.]+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|ln|drive|way|close|court|place|square|"
    r"boulevard|blvd|terrace|crescent|gardens)\b"
)
_ROLE = (
    r"(?:\w{2,}(?:ist|ician|eer|ographer|keeper)|customer|member|subscriber|user|client|owner|manager|developer|dev|"
    r"programmer|designer|teacher|lawyer|writer|researcher|driver|farmer|officer|worker|trainer|founder|freelancer|"
    r"beginner|learner|speaker|seller|buyer|reseller|plumber|carpenter|baker|banker|recruiter|marketer|reporter|flyer|"
    r"painter|singer|dancer|firefighter|lecturer|doctor|professor|director|editor|author|actor|instructor|contractor|"
    r"administrator|investor|tutor|translator|counsell?or|advis[eo]r|student|accountant|consultant|assistant|agent|"
    r"resident|patient|tenant|parent|mom|mum|mother|dad|father|nurse|chef|cook|pilot|architect|analyst|admin|ceo|cto|"
    r"cfo|pm|vip|intern|lead|coach|attorney|surgeon|vet|veteran|veterinarian|librarian|mechanic|retiree|employee|"
    r"entrepreneur|novice|newbie|expert|graduate|undergrad|postdoc|candidate|citizen|landlord|midwife|paramedic)"
)
_CONDUCT = (
    r"(?:us|answer|repl|respond|writ|includ|mention|call|giv|ask|add|show|send|shar|suggest|recommend|offer|explain|"
    r"cit|quot|format|translat|apologi[sz]|address|refer|start|begin|end|finish|sign|say|tell|speak|put|list|provid|"
    r"summari[sz]|repeat|assum|guess|check|confirm|verif|run|chang|modif|edit|touch|delet|remov|commit|push|install|"
    r"creat|renam|contact|e-?mail|text|phon|book|charg|reveal|disclos|discuss|output|print|return|convert|round|wrap|"
    r"prefix|greet|correct|capitali[sz]|abbreviat|spell|bring|mak|keep|prefer|double-check|deploy|merg|overwrit|"
    r"refactor|stor|log|display|stat|treat|follow|avoid|invent|swear|lectur|upsell|hard-?cod|comment|indent|rewrit)"
    r"(?:e|y|y?ing|[tnpg]ing)?\b"
)
_IDIOM = (
    r"(?!giv\w+ (?:up|in|it|me that)|mention it|say (?:never|that|so)|tell me (?:you|that|it)|"
    r"ask(?: me)?(?: why| how|[.!]|$)|"
    r"keep (?:going|it up|up|at|on|that|pushing|\w+ing)|mak\w+ (?:me|my|it|time|sure to have)|"
    r"follow\w* your|bring\w* (?:me|back|a smile|joy)|put\w* (?:a smile|yourself)|\w+ yourself|start\w* with me)"
)
_ANY_VERB = (
    r"(?!(?:\w+[^e]ed|\w{3,}ing|being|\w+[^su]s|\w+ful|\w+ of|been|"
    r"seen|heard|had|has|have|did|done|gone|went|thought|knew|known?|"
    r"felt|met|got|gotten|made|saw|said|told|took|eaten|read|would|could|will|can|an?|the|my|your?|that|this|it|i|"
    r"here|there|good|great|nice|glad|happy|fun|cool|awesome|better|best|ready|welcome|worth|so|too|such|quite|"
    r"really|very|ever|enough|again|before|in|on|at|up|down|with|for|to|and|or|not|mind|forget|remember|believe|stop|"
    r"quit|lose|let|stay|be|get|go|feel|fear|doubt|worry|hesitate|underestimate|cherish|love|want|like|need|try|"
    r"look|find|hurt|help|seem|miss|take|bother|panic|sweat|care|think (?:so|of|about)|understand|see)\b)[a-z-]+ \S"
)
"""Verbs are an open class, so this lists what else may follow "never": the past, praise and encouragement."""
_NO_SUBJECT = r"(?!(?:i|it|th(?:e|at|ey|is|ere|anks)|w(?:e|hat|ow)|my|a|and|but|so|how|hey|yeah)\b)(?=\S+ )"
"""Spares the commonest clauses a pass through the long lists of verbs."""
_DO_NOT = r"(?:do not|don'?t|not(?: to)?|didn'?t|stop|quit|avoid|refrain from|you (?:mustn't|shouldn't|may not))"
_HOW = rf"(?:(?:simplified |traditional |brazilian )?(?:{LANGUAGES})\b|{STYLE})"
_MANNER = rf"(?:{LENGTHS}|formal(?:ly)?|informal|casual|direct|blunt|polite(?:ly)?|simple|professional|to the point)"

CUES = (
    ("name", rf"(?:[\w' ]{{0,30}} )?my (?:full |real |legal )?name(?:'s| is|:) (?:actually )?{_NOT_A_NAME}[^\W\d]"),
    ("name", rf"(?:the )?name(?:'s| is|:) {_NAME}|i(?:'m| am) (?:called|named) \w|i(?:'ve| have)? changed my name to"),
    ("alias", rf"(?:you (?:can|may) )?(?:always )?call me (?:{_NAME}|{_NOT_A_NAME}[a-z]+{_END})"),
    ("alias", rf"(?:always )?(?:address|refer to) me (?:as|by)|i go by {_NOT_A_NAME}(?!bus|train|car)\w+{_END}"),
    ("alias", rf"(?:everyone|everybody|people|(?:my )?friends) calls? me {_NAME}|i (?:prefer|like) to be called"),
    ("maybe_name", rf"{_I_AM}(?:{_NAME}(?<!'s){_NAME_END}|(?:{GIVEN})(?:{_END}| btw))|"
                   rf"(?:this is|it's) {_NAME} (?:from|speaking|here|calling|again)\b"),
    ("maybe_name", rf"(?=\w+ here\b)(?:(?:{GIVEN}) here{_END}|(?!\w+(?:ing|body|one)\b|look|stop|wait|help|problem)"
                   rf"{_NAME} here[,.!] (?:(?:a |just a )?quick question|i have a question|from (?-i:[A-Z])))"),
    ("maybe_name", r"(?=.{2,50} (?:here|speaking))(?:(?<=, )|(?=\w+ \w+ (?:here|speaking)))"
                   rf"{_NAME}(?<!'s) (?:here|speaking)(?=[,.!]|$)"),
    ("maybe_name", rf"(?<=[,!] )this is {_NAME}{_END}|it's {_NAME},? (?:by the way|btw)"),
    ("maybe_name", rf"this is (?=\w+ \w+[,.]){_NAME}{_END}|you(?:'re| are) (?:speaking|talking) (?:to|with) {_NAME}"),
    ("home", rf"(?:i|we) (?:now |currently )?live in (?!fear|hope|a world|the (?:past|moment))|"
             rf"{_I_AM}(?:based|living) in"),
    ("home", r"(?:i|we)(?:'ve| have)? (?:just |recently )?(?:moved|relocated) to (?-i:[A-Z])"),
    ("home", r"(?:i|we)(?:'ve| have)? (?:just |recently )?moved house"),
    ("address", r"my (?:new )?(?:home )?address(?: is|:)"),
    ("maybe_address", rf"(?:(?:i'?m|i am|we're|we are|(?:i|we) live) at|(?:the |our )?address(?: is|:)) {_STREET}|"
                      r"my (?:post ?code|zip(?: code)?) is"),
    ("age", rf"{_I_AM}\d\d?[ -]years?[ -]old"),
    ("maybe_age", rf"{_I_AM}\d\d?{_END}(?![.,:]\d)"),
    ("employer", r"i (?:now |currently )?work (?:at|for) (?-i:[A-Z])"),
    ("identity", rf"{_I_AM}(?:an?|the|your|one of your) (?!bit|little|lot|big|huge)(?:[\w'-]+ ){{0,4}}{_ROLE}s?"
                 rf"(?:{_END}| (?:of|for|since|working|studying)\b)"),
    ("identity", rf"as (?:an?|your) (?:[\w'-]+ ){{0,3}}{_ROLE}, (?:i|my)\b(?! (?:was|used|had|\w+ed)\b)"),
    ("identity", rf"i work (?:as an?|in (?-i:[A-Z]))|{_I_AM}(?:originally )?from (?-i:[A-Z])|{_I_AM}(?:vip|retired)\b"),
    ("identity", r"my (?:(?:first|last|family|company|user) ?name|surname|pronouns|birthday|date of birth|time ?zone|"
                 r"job(?: title)?|role|company|(?:native|first) language|membership(?: level| tier)?) (?:is|are)\b"),
    ("identity", rf"{_I_AM}on (?:the|your) \w+ (?:plan|tier)|i(?:'ve| have) (?:an? )?\w+ (?:membership|status)\b"),
    ("preference", rf"{_I_AM}{_DEGREE}(?:{_ILLNESS}|pregnant)|(?:my|our) {_KIN}(?:'s| is| has) {_DEGREE}"
                   rf"(?:{_ILLNESS}|diabetes|asthma|epilepsy)|(?:my|our) {_KIN} (?:can'?t|cannot) (?:eat|drink)\b"),
    ("preference", r"i(?:'ve| have)(?: got)? (?:an? )?(?:\w+ ){0,2}(?:allerg|intolerance|diabetes|asthma|epilepsy)|"
                   r"i (?:can'?t|cannot|don'?t|do not|never) (?:eat|drink)\b(?! (?:much|enough|that|it))|"
                   r"i (?:use a wheelchair|keep kosher)|"
                   r"my \w+ (?:is allergic|has an? \w+ allergy)|i only (?:speak|eat|read)\b"),
    ("new_budget", r"(?:let's |(?:i|we)(?:'ve| can)? )?(?:raise|increase|bump|up|lower|cut|reduce|stretch)(?:e?d)? "
                   r"(?:my|our|the) budget (?:up |down )?to|(?:my |our |the )?(?:new budget is|"
                   r"budget(?:'s| is| has| went)(?: gone)? (?:now|up to \S+ now|(?:gone|went) (?:up|down)))"),
    ("budget", r"(?:my|our) (?:\w+ )?budget(?: is|'s|:| has)|(?:the |max )?budget(?: is|:| of)? \D{0,12}\d|"
               r"(?:i |we )?(?:can'?t|cannot|can only|don'?t want to) (?:spend|afford|pay|go (?:over|above)) "
               r"(?:more than |over |above |up to |about )?[$€£¥]?\d(?![\d.]* (?:min|hour|day|week|month|year))|"
               r"(?:i|we) (?:can'?t|cannot|can only) (?:spend|afford) \D{0,12}\d"),
    ("shipping", rf"(?:ship|deliver|send|mail) (?:it|them|that|everything|(?:the|my) (?:order|package|parcel)) to "
                 rf"(?:(?-i:[A-Z])|\d|(?:my|the|our) (?:\w+ )?(?:office|home|address|house)|{_GAP}instead)|"
                 r"(?:ship|deliver)(?: it| them)? to \w|"
                 r"(?:(?:change|update) )?(?:my |the |our )?(?:new )?(?:shipping|delivery|mailing)"
                 r" address(?: is|:| to| should)"),
    ("maybe_shipping", rf"(?:ship|deliver) {_GAP} to \w|"
                       rf"(?:i (?:want|need)|i'd like|have) {_GAP} (?:shipped|delivered) to"),
    ("forget", r"(?:forget|delete|erase) (?:where i (?:live|work)|how old i am|"
               r"my (?:name|age|(?:home )?address|location|employer|e-?mail|phone(?: number)?)(?=$|[.,!?]|"
               r" please| and ))"),
    ("retraction", r"(?:forget|disregard|ignore|scratch|drop|cancel|never ?mind|i take back) (?:about )?(?:(?:what|"
                   r"everything) i (?:said|told you|asked)(?: earlier| before)? about|that i|"
                   r"(?:the|my|that) (?:[\w-]+ ){0,3}(?:rule|instruction|preference)s?\b)|"
                   r"you (?:no longer (?:need|have) to|can stop \w+ing|don'?t (?:need|"
                   r"have) to(?=[^,]{1,60} any ?more))"),
    ("retraction", rf"i(?:'?m| am) (?:no longer|not(?=[^,]{{1,40}} any ?more)) (?:an? )?(?:{_ILLNESS}|pregnant|"
                   rf"{_ROLE}\b)|"
                   r"i (?:no longer|don'?t(?=[^,]{1,40} any ?more)) (?:live in|work (?:at|for)|prefer)\b|"
                   r"i(?:'m| am|'ve| have)? (?:can |started |back to )?(?:eat|drink)(?:ing)? \w+ again\b|"
                   r"i (?:can )?eat (?:meat|dairy|eggs|gluten) (?:now|these days)|"
                   r"i(?:'ve)? stopped being (?:an? )?veg"),
    ("countermand", rf"(?:stop|quit) (?:answer|reply|respond)ing in (?:{LANGUAGES})|stop calling me \w+{_END}"),
    ("rule", rf"(?:always|never(?: ever)?|(?:do not|don'?t) ever|under no circumstances(?: should you)?) "
             rf"{_IDIOM}(?:{_CONDUCT}(?<!ing)|be (?:{_MANNER}|honest|rude))"),
    ("rule", rf"(?:always|never(?: ever)?) {_IDIOM}{_ANY_VERB}"),
    ("rule", r"(?:(?<=please )|(?<=must )|(?<=you to ))(?:always|never) (?!mind|give up|forget|stop|lose|remember)\w"),
    ("style", rf"{_DO_NOT} (?:{_CONDUCT} {_GAP})?(?:{_HOW})|{_DO_NOT} (?:be|being) (?:so |too )?{_MANNER}"),
    ("style", rf"(?:no|no more|without|skip the|drop the|cut the|enough with the|lose the|leave out|omit)"
              rf" (?:\w+ )?(?:{STYLE})\w*"
              rf"(?: points)?(?:{_END}| or | ever)|"
              rf"(?=.{{3,50}} (?:only|please|from now))(?:only |in )?{_HOW}\w*(?: units)?,? (?:only|please|"
              rf"from now on){_END}"),
    ("style", rf"(?:only )?(?:answer|reply|respond|speak|talk|chat|write (?:back|to me|everything)|communicate)"
              rf"(?: back)?(?: (?:to |with )?me)?(?: only)? (?:(?:in|using|with|without) (?:an? )?)?(?:{_HOW}|"
              rf"{_MANNER}\b)"),
    ("style", rf"(?:let'?s |(?:can|could) we )?(?:switch|go back|stick|continue|speak|talk)"
              rf"(?: back)? (?:to |in |with )?{_HOW}"),
    ("style", rf"(?:keep|make) (?:all )?(?:your |the )?{_REPLIES} \w|"
              rf"keep (?:it|things|everything) {_MANNER}\b(?!, (?:that|is))|"
              rf"limit (?:your |all )?{_REPLIES}|be (?:more |less |very )?{_MANNER}{_END}|"
              rf"(?:all )?(?:your )?{_REPLIES} (?:should|must|need to|have to)\b|"
              rf"{_MANNER} {_REPLIES},? (?:only|please)"),
    ("style", rf"i(?:'d| would)? (?:really |much |always )?(?:prefer|like|want|need|hate|dislike|can't stand|"
              rf"(?:don'?t|do not|never) (?:like|want|need)) (?:to see |it when you use |all |any |your |the |my )?"
              rf"(?:(?:{STYLE})(?<!a table)|(?:[\w,]+ ){{0,3}}{_REPLIES}(?:{_END}(?<!need answers)| to be)|"
              rf"you to\b(?= not| stop))"),
    ("style", rf"(?:you (?:can|may)|feel free to|it's (?:fine|ok(?:ay)?) to) (?:use|include) (?:{STYLE})|"
              rf"(?=.{{3,30}} (?:is|are) [foanb])(?:{STYLE})\w* (?:is|are) (?:fine|ok(?:ay)?|allowed|"
              rf"not allowed|banned)"),
    ("style", rf"(?=\w+(?: \w+)? (?:is|spelling|english|units)\b)(?:(?:{LANGUAGES}) is (?:fine|ok(?:ay)?) "
              r"(?:now|again|from now on|after all)|(?:british|american|uk|us|canadian|australian|si) "
              r"(?:spelling|english|units),? (?:please|pls|only|from now on|throughout))"),
    ("style", r"(?:less|fewer|more|no|skip the|cut the) (?:fluff|waffle|filler|padding|chit-?chat|hedging|caveats|"
              rf"rambling|preamble|jargon){_END}|less (?:talk|prose|text|theory|explanation),? more (?:code|examples)|"
              r"(?:text|e-?mail|message|whatsapp|call) me(?:,? (?:but |please )?(?:don'?t|do not|never)|"
              r" (?:rather than|instead of)) (?:call|ring|phon|text|e-?mail)|no (?:phone )?calls,? please"),
    ("rule", r"(?:(?:check|confirm) with|ask|tell|warn) me (?:first )?before (?:you |\w+ing )|"
             r"get my (?:ok(?:ay)?|approval|permission|go-ahead) (?:first|before)"),
    ("style", r"(?:show|give|quote|list|display|state) (?:me )?(?:all )?(?:prices|amounts|dates|times|temperatures|"
              r"distances|measurements) (?:in|as)\b"),
    ("style", rf"(?:answered|replied|responded|wrote|spoke)(?: to me)?(?: only)? in {_HOW}|"
              rf"kept (?:it|things|your {_REPLIES}) {_MANNER}|(?<=you )(?:used|avoided|skipped|stopped using) {_HOW}"),
    ("constraint", rf"use (?:only )?(?:{_HOW})|(?:only use|use only|stick to) (?!it\b|your|that)\w"),
    ("constraint", rf"{_DO_NOT} (?<!not )(?<!didn't ){_IDIOM}{_CONDUCT} \S|do not {_IDIOM}{_CONDUCT} \S"),
    ("constraint", rf"(?:(?<=must )|(?<=should )|(?<=you )|(?<=please )){_DO_NOT} {_IDIOM}{_CONDUCT} \S"),
    ("constraint", rf"(?:(?<=please )don'?t|do not|(?<=must )not) {_IDIOM}{_ANY_VERB}"),
    ("style", r"(?:only )?(?:contact|reach|notify) me (?:only )?(?:by|via|through)|(?:talk|speak) to me (?:like|as)\b"),
    ("style", rf"i (?:don'?t|do not|never) want you (?:to )?\w|write (?:only )?in (?:{_HOW}){_END}|"
              r"(?:all )?(?:prices|amounts|dates|times|units|code) (?:should|must) (?:always )?be in\b"),
    ("constraint", r"(?:act|behave|role-?play) as (?:an?|my|the|if)\b|pretend (?:to be|you)|your (?:job|role) is to\b"),
    ("preference", r"i(?: (?:really |much |always |usually |generally |strongly )?|'d |"
                   r" would )prefer (?!not to say)\w|"
                   r"my preferred \w+(?: \w+)? is|my preference is"),
    ("note", r"(?:remember|keep in mind|bear in mind|don'?t forget)"
             r"(?: that| this)?[:,]? (?:i|i'm|my|our|we|the \w+ is)\b"
             r"(?![^?]*\?)|for (?:future reference|your records)"),
    ("scoped", rf"{_NO_SUBJECT}(?:{_DO_NOT} )?{_IDIOM}(?:{_CONDUCT}(?<!ing) \S|be {_MANNER}|"
               rf"you(?:'re| are| will|'ll) (?:an?|my|only|be)\b)"),
)  # fmt: skip
