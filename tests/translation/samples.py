"""One story in several languages, and other texts that are no translations of it."""

ENGLISH_SENTENCES = [
    "The city council voted on Tuesday to reopen the old railway bridge across the river next spring.",
    "Engineers spent three years replacing the rusty steel beams and repairing the stone towers.",
    "The project cost 48 million euros, about a fifth more than the original budget.",
    "Local farmers expect that their vegetables will reach the central market two hours earlier.",
    "Environmental groups fear that the noise of night trains will drive rare birds from the forest.",
    "The mayor promised to plant ten thousand trees and to limit the speed after midnight.",
    "A museum about the history of the bridge will open in the former station building.",
    "Students and elderly residents can travel free of charge during the first month.",
]
CHINESE_SENTENCES = [
    "市议会周二投票决定，明年春天重新开放横跨河流的老铁路桥。",
    "工程师们花了三年时间更换生锈的钢梁，并修复了石塔。",
    "该项目耗资4800万欧元，比最初的预算多出约五分之一。",
    "当地农民预计，他们的蔬菜将提前两个小时到达中心市场。",
    "环保组织担心，夜间火车的噪音会把珍稀鸟类赶出森林。",
    "市长承诺种植一万棵树，并在午夜之后限制速度。",
    "一座介绍大桥历史的博物馆将在原来的车站大楼里开放。",
    "学生和老年居民在第一个月可以免费乘车。",
]
ENGLISH_STORY = " ".join(ENGLISH_SENTENCES)
CHINESE_STORY = "".join(CHINESE_SENTENCES)
GERMAN_STORY = (
    "Der Stadtrat hat am Dienstag beschlossen, die alte Eisenbahnbrücke über den Fluss im nächsten Frühling wieder zu"
    " öffnen. Ingenieure haben drei Jahre lang die rostigen Stahlträger ersetzt und die Türme aus Stein repariert. Das"
    " Projekt kostete 48 Millionen Euro, etwa ein Fünftel mehr als das ursprüngliche Budget. Die örtlichen Bauern"
    " erwarten, dass ihr Gemüse den zentralen Markt zwei Stunden früher erreicht. Umweltgruppen fürchten, dass der Lärm"
    " der Nachtzüge seltene Vögel aus dem Wald vertreibt. Der Bürgermeister versprach, zehntausend Bäume zu pflanzen"
    " und die Geschwindigkeit nach Mitternacht zu begrenzen. Ein Museum über die Geschichte der Brücke öffnet im"
    " ehemaligen Bahnhof. Studenten und ältere Einwohner fahren im ersten Monat kostenlos."
)
ENGLISH_PARAPHRASE = (
    "On Tuesday the town's councillors decided that the historic rail crossing over the river opens again in spring."
    " For three years, technicians swapped corroded steel girders and fixed the towers. The scheme came to 48 million"
    " euros, a fifth above its initial estimate. Growers nearby think their produce will get to market two hours"
    " sooner. Ecologists worry that loud overnight trains will scare uncommon birds out of the woods. The mayor pledged"
    " ten thousand new trees and slower speeds past midnight."
)
CHINESE_SAME_EVENT_REPORT = (
    "停用多年的铁路桥即将恢复通车，沿河的商户已经开始装修店面。"
    "一位开面馆的老人回忆，小时候他常常跟着父亲在桥头卖茶叶蛋。"
    "交通部门表示，时刻表还没有确定，票价需要举行听证会。"
    "有议员质疑招标过程不够透明，要求公开全部合同。"
    "房产中介说，车站附近的租金半年里涨了不少。"
    "记者昨天在现场看到，工人正在给栏杆刷最后一遍油漆。"
)
ENGLISH_OTHER_STORY = (
    "The national swimming team returned home with four gold medals on Sunday. Their coach praised the discipline of"
    " the youngest athletes. Heavy snow delayed the flight, but hundreds of fans waited at the airport. The captain"
    " announced that she would retire after a shoulder injury. Training for the winter season begins in October."
)
