"""The vocabulary of commands in URLs and labels. It adds to the structural evidence in `action_links`."""

import re
from urllib.parse import unquote_plus

_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def split_words(text: str) -> list[str]:
    """The lower-case words of a label or an identifier: `deleteItem` and `delete_item` have the same two."""
    return [word.lower() for word in _WORD_BOUNDARY.split(text) if word]


def split_url_words(component: str) -> list[str]:
    return split_words(unquote_plus(component))


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DESTRUCTIVE_VERBS = _parse_words("""
    delete del destroy remove trash erase discard löschen loeschen entfernen supprimer eliminar elimina borrar
    excluir apagar rimuovi verwijder verwijderen usuń radera slet slett poista smazat sil удалить видалити
    削除 删除 刪除 삭제 حذف
""")
# Commands that need no login.
PUBLIC_VERBS = (DESTRUCTIVE_VERBS - {"del"}) | _parse_words(
    "unsubscribe optout upvote downvote unvote voteup votedown unlike dislike unfollow"
)
# The same, but each is also a noun that names pages, as in /vote/2019.
RATING_VERBS = _parse_words("vote rate like")
# Commands of an account's owner or an administrator.
ACCOUNT_VERBS = PUBLIC_VERBS | _parse_words("""
    activate deactivate reactivate approve unapprove reject accept decline enable disable cancel revoke
    publish unpublish untrash undelete restore revert rollback undo purge flush reset regenerate resend
    uninstall unblock unban unlock unwatch unpin unstar unhide unmute unarchive suspend terminate dismiss
    toggle promote demote impersonate duplicate disconnect unlink withdraw reboot restart
    stornieren kündigen aktivieren deaktivieren freigeben annuler activer désactiver approuver résilier
    cancelar activar desactivar aprobar annulla отменить
""")
# Commands that are also the names of pages, as in /archive/2020 or "Star Wars".
AMBIGUOUS_VERBS = RATING_VERBS | _parse_words("""
    archive ban block bookmark clear clone close complete confirm empty favorite favourite flag follow hide
    install join leave lock mark move mute pause pay pin refund renew reopen resolve retry run send spam star
    start stop subscribe sync
""")
# What follows the verb in a command, and seldom in a headline.
COMMAND_OBJECTS = _parse_words("all my me this these selected everything from as permanently now")

# The names of query parameters that select a handler, and the words by which a handler is known to read.
ACTION_PARAMETERS = _parse_words("action act do op operation cmd command task func doaction")
READ_WORDS = _parse_words("""
    about archive article articles attachment blog browse calendar category compare contact content credits
    detail details diff display dl dlattach download edit export faq feed file forum gallery get help history
    home image index info item list listing load login main media members more news next older newer open
    overview page pages photo post posts prev preview previous print printpage product profile query raw read
    recent render results revisions rss search show stats status summary thread topic view
""")
# The names of query parameters whose values are subjects, and never commands.
FILTER_WORDS = _parse_words(
    "q s query search term keyword keywords tag tags title category topic status state filter type tab view "
    "sort orderby word name page section"
)
