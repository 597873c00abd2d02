"""Multilingual patterns for the wording that a site adds to an article or serves instead of it.

Each pattern matches lowercase text.
"""

import re


def _compile_phrases(word_prefixes: str, substrings: str) -> re.Pattern[str]:
    """Return a pattern for any of `word_prefixes` at the start of a word, or any of `substrings` anywhere.

    Both are whitespace-separated regular expressions. `substrings` is for scripts without spaces or with prefixes.
    """
    return re.compile(rf"\b(?:{'|'.join(word_prefixes.split())})|{'|'.join(substrings.split())}")


COUNTER_LABEL_PATTERN = _compile_phrases(
    r"""(?:page)?views?\b viewed reads?\b hits\b visits\b visitor clicks likes?\b comments?\b shares\b downloads
    (?:seiten)?aufruf gelesen zugriffe besucher klicks kommentar vues?\b lectures?\b lu\b visites commentaire
    visitas vistas? visto lecturas? leído comentario comentário visuali[zs] leituras acessos visite\b letture
    commenti weergaven bekeken gelezen reacties visning læst katselu lukukert wyświetle odsłon komentar zobrazení
    zhlédnutí přečteno megtekint vizualiz afișări pregled peržiūr görüntülen okunma yorum dilihat dibaca tayangan
    lượt\sxem lượt\sđọc bình\sluận просмотр прочитано прочтени коммент перегляд преглед προβολ""",
    r"""[阅閱][读讀] [浏瀏][览覽] [点點][击擊] [访訪][问問客] 人[气氣] [评評][论論] [点點按][赞讚] 收藏 [转轉][发發]
    播放 在看 查看 [围圍][观觀] 已[读讀] [点點][阅閱] [观觀]看 下[载載]
    閲覧 アクセス ビュー コメント いいね 再生 조회 댓글 추천 좋아요
    مشاهد قراء زيار تعليق بازدید צפיות תגובות व्यूज देखा দেখা পঠিত เข้าชม อ่าน ผู้ชม 👁 👍 💬 ❤""",
)
"""The label of a count of views, comments or likes."""

TIMESTAMP_LABEL_PATTERN = _compile_phrases(
    r"""updated last\s(?:update|modified|edited|checked) generated retrieved accessed printed current\s(?:time|date)
    server\stime today\sis aktualis stand: generiert abgerufen mise?\sà\sjour généré actualiza atualiza
    aggiorna bijgewerkt uppdaterad opdateret oppdatert päivitetty aktualiz frissít güncelle diperbarui
    cập\snhật обновл оновлен ενημ[εέ]ρ""",
    r"""更新 刷新 [当當]前[时時日] [现現]在[时時是] 今天是 生成[时時于於] [访訪][问問][时時] 打印[时時]
    업데이트 수정 تحديث بروزرسانی עודכן अपडेट อัปเดต""",
)
"""The label of the time at which a page was updated or served."""

PAGE_REFERENCE_PATTERN = re.compile(
    r"\b(?:this (?:page|article|post|story|entry|site)|you are|diese[rs]? (?:seite|artikel|beitrag)|cet(?:te)? "
    r"(?:article|page)|est[ae] (?:página|artículo|artigo|noticia)|quest[ao] (?:pagina|articolo)"
    r"|эт\w+ (?:стать|страниц))"
    r"|^(?:page|last|updated|viewed|read|views|zuletzt|dernière|última|обновлено)\b|^\d\S* \w+\W*$|^[^\d,]{1,25}: ?\d"
    r"|[本此该該][文页頁帖站]|您是|已有|^(?:阅读|浏览|点击|更新)|この(?:記事|ページ)|이 (?:글|기사)"
)
"""A sentence that is about the page itself, or is only a label and a value."""

RELATIVE_TIME_PATTERN = re.compile(
    r"(?:\d+|\ban?) ?\S{1,10} (?:ago|назад|тому|fa|atrás|önce|temu|geleden|sedan|siden|(?:yang )?lalu|trước|पहले)(?!\w)"
    r"|\b(?:vor|il y a|hace|há|před|acum|πριν(?: από)?|منذ|قبل|לפני) (?:\d+|eine[mr]|un[ae]?) \w+"
    r"|\d+ ?(?:秒|分[钟鐘]?|[个個]?小[时時]|時間|[天日周週年]|週間|[个個かヶ]月|초|분|시간|일|주|개월) ?[前전]"
    r"|\b(?:just now|yesterday|gestern|ayer|вчера)\b|[刚剛]{2}|[昨前]天"
)
"""A time relative to the present, such as "3 hours ago"."""

ACCESS_NOTICE_PATTERN = _compile_phrases(
    r"""subscri paywall premium members?\b membership (?:sign|log)\s?(?:in|up)\b register\b unlock free\sarticles
    (?:continue|keep)\sreading read\s(?:more|on\b|the\s(?:rest|full)) maintenance unavailable try\sagain
    back\s(?:soon|shortly) temporar \w*abo\b abonn weiterlesen anmelden wartung suscri inicia\ssesión mantenimiento
    assin[ae] manuten abbona prenumer subskry abone berlangganan onderhoud подпис передплат техническ""",
    r"""付[费費] [会會][员員] [订訂][阅閱] 登[录錄入陆] [注註][册冊] 解[锁鎖] 全文 [购購][买買] [维維][护護]
    升[级級] 稍[后後] 有料 購読 ログイン 続きを メンテナンス 구독 유료 로그인 점검 اشتر صيانة מנוי สมาชิก सब्सक्र""",
)
"""The wording of a paywall, a login prompt or a maintenance notice."""

RETRACTION_PATTERN = _compile_phrases(
    r"""retract withdrawn editor.s\snote correction zurückgezogen richtigstellung rétract retiré retirad ritirat
    ingetrokken wycofan отозван опровержени""",
    r"撤[稿回销銷下] 更正 致歉 取り下げ 取り消し 訂正 철회 정정",
)
"""The wording of a notice that withdraws or corrects an article."""
