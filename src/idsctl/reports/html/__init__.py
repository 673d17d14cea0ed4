"""The report as one page, which needs no other file and no network."""

import logging

# Under cron there may be no home for a font cache, which is no reason to send mail.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
