"""Common given names and large cities, for where neither a capital letter nor the wording marks one.

A word that is missing here makes the rules more cautious, never wrong. Names that are also plain words are left out.
"""

GIVEN = (
    "aaron|adam|ahmed|aisha|alan|alex|ali|alice|amanda|amir|amy|ana|andrea|andrew|andy|anna|anne|anthony|ben|beth|bob|"
    "brian|carl|carlos|carol|charlie|chen|chloe|chris|claire|dan|daniel|dave|david|diana|diego|elena|emily|emma|eric|"
    "eva|fatima|fred|gary|george|greg|hannah|harry|hassan|helen|henry|ian|ivan|jack|jake|james|jane|jason|jeff|jen|"
    "jennifer|jenny|jess|jessica|jim|joe|john|jon|jorge|jose|josh|juan|julia|julie|karen|kate|katie|ken|kevin|kim|kyle|"
    "laura|lauren|lee|leo|liam|linda|lisa|liz|lucas|lucy|luis|luke|marco|maria|marie|martin|mary|matt|maya|megan|mei|"
    "mia|michael|michelle|mike|mohamm[ae]d|nat|natalie|nick|nicole|nina|noah|olga|oliver|olivia|omar|paul|pedro|pete|"
    "peter|phil|priya|rachel|rahul|raj|ravi|rebecca|richard|rick|robert|ryan|sam|sarah?|scott|sean|simon|sofia|sophie|"
    "steph|steve|susan|thomas|tim|tina|tom|tony|wei|yuki|zoe"
)
CITIES = (
    r"\b(?:amsterdam|athens|atlanta|auckland|austin|bangalore|bangkok|barcelona|beijing|belfast|berlin|birmingham|"
    r"boston|brisbane|bristol|brussels|budapest|buenos aires|cairo|cape town|cardiff|chicago|copenhagen|dallas|delhi|"
    r"denver|dubai|dublin|edinburgh|frankfurt|geneva|glasgow|hamburg|helsinki|hong kong|houston|istanbul|jakarta|lagos|"
    r"leeds|lisbon|liverpool|london|los angeles|lyon|madrid|manchester|manila|melbourne|mexico city|miami|milan|"
    r"montreal|moscow|mumbai|munich|nairobi|osaka|oslo|paris|porto|portland|prague|rome|san diego|san francisco|"
    r"s[aã]o paulo|seattle|seoul|shanghai|shenzhen|singapore|stockholm|sydney|taipei|tokyo|toronto|vancouver|vienna|"
    r"warsaw|(?:new )?york|zurich)"
    r"(?=$|[,.;!]| (?:now|last|this|in|on|for|with|from|and|but|since|a|recently|\w+ \w+ ago)\b)"
    "|(?:北京|上海|广州|深圳|天津|重庆|成都|杭州|南京|武汉|西安|苏州|长沙|郑州|青岛|济南|合肥|福州|厦门|昆明|大连|沈阳|"
    "长春|哈尔滨|宁波|无锡|东莞|佛山|珠海|南昌|南宁|贵阳|太原|石家庄|兰州|海口|三亚|乌鲁木齐|拉萨|香港|澳门|台北|"
    "新加坡|东京|首尔|伦敦|巴黎|纽约|悉尼)(?=$|[了啦市，。！,.! ]|\\w{1,3}区|工作|生活|定居|住)"
)
