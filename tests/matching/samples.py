"""Sample prose for the tests of passage kinds, partial copies and reworded parts."""

OWN_PROSE = (
    "Nobody on the island remembers a spring without the terns. They arrive in the second week of May, thin from the "
    "crossing, and quarrel over every hollow in the shingle. By midsummer the keeper walks to the lighthouse under an "
    "umbrella. Visitors laugh at him until they try the path bareheaded, and then they ask where he bought it."
)
REWORDED_PROSE = (
    "No islander can remember a spring when the terns stayed away. Thin after their long crossing, the birds turn up "
    "during the second week in May to quarrel about each hollow of the shingle. Come midsummer, an umbrella protects "
    "the keeper as he walks out toward his lighthouse. At first visitors tend to laugh, but one bareheaded attempt at "
    "the path has them asking where it was bought."
)
BAKERY_TEXT = (
    "Sourdough needs patience more than skill. A baker mixes flour and water in the evening, leaves the bowl near the "
    "stove, and finds it bubbling by breakfast. Rye ferments faster than wheat, while salt slows everything down. "
    "Steam during the opening minutes keeps the crust soft enough for the loaf to rise. Slicing should wait an hour."
)
CHESS_TEXT = (
    "Beginners at chess move their queen too early and lose time rescuing her. Stronger players develop knights, "
    "castle quickly, and only afterwards look for targets. Endgames reward counting: whoever promotes a pawn one move "
    "sooner usually wins. Clubs therefore teach king and rook positions before any fashionable gambit gets attention."
)
STATEMENT = (
    "the harbour wall will be rebuilt before next winter whatever it costs, that every fishing boat will keep its "
    "mooring while the work goes on, and that nobody who lost a shed or a net in the storm will be asked to pay a "
    "penny towards the repairs to the quay"
)
HARBOUR_REPORTS = (
    "Waves broke through the harbour wall on Monday, sinking two fishing boats and flooding the quay. Crews spent the "
    "night pumping water from sheds, and the council met at dawn to discuss repairs after the storm. {} Engineers "
    "inspect the damage on Friday, when the tide is lowest.",
    "Fishing crews are counting the damage from Monday's storm, whose waves left the quay under water. Engineers "
    "told the council that repairs to the harbour could take months, and boats may shelter elsewhere. {} Pumping "
    "continued through the night as the tide fell.",
)
CHINESE_STATEMENT = (
    "将全面排查老旧小区的供水管网，切实加强冬季巡检，确保居民用水不受影响；各区、各街道、各物业单位要严格落实值班制度，"
    "进一步做好抢修准备，对不按规定上报险情的单位依法依规严肃处理"
)
CHINESE_REPORTS = (
    "寒潮来袭，城北多个小区的水管冻裂，居民只能下楼排队接水。抢修人员连夜开挖路面，供水在清晨恢复。市水务局负责人表示，{}。"
    "有居民给水表裹上了旧棉衣。",
    "昨夜气温骤降，供水热线接到上百个水管冻裂的电话，老旧小区居民反映最多。抢修队伍已经增加到十二支，寒潮还会持续三天。"
    "水务部门在通报中称，{}。水表防冻套在超市里已经卖完。",
)
LICENCE = (
    "Permission is hereby given to anyone who receives this software to run it, study it and pass it on, provided "
    "that the copyright line stays attached to every copy. This software comes with no warranty of any kind, and its "
    "authors accept no liability for what happens when it is used, even if they were told of the risk beforehand."
)
BIBLIOGRAPHY = "\n".join(
    (
        "Ashcombe, R. (2014). Counting seabirds from small boats. Journal of Coastal Notes, 3(1), 11-29.",
        "Brindle, T. (2009). A field guide to shingle beaches. Westhaven: Tideline Press.",
        "Calloway, M. (2018). Why estimates of colony size disagree. Survey Methods Review, 12(4), 200-218.",
        "Dunnock, P. (2021). Keeping records that outlast their author. Westhaven: Tideline Press.",
    )
)


def join_paragraphs(*paragraphs):
    return "\n\n".join(paragraphs)
