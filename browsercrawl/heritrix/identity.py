"""Converts a job's User-Agent, operator details, proxy, cookies and credentials."""

import re

from browsercrawl.heritrix.beans import Bean, HeritrixConfig
from browsercrawl.heritrix.job_builder import ConversionStatus, JobBuilder
from browsercrawl.settings.sections import is_public_field
from browsercrawl.util import urls

_DEFAULT_AGENT = "Mozilla/5.0 (compatible; heritrix/@VERSION@ +@OPERATOR_CONTACT_URL@)"
_BROWSER_PRODUCT_NAMES = ("mozilla", "applewebkit", "gecko", "chrome", "safari", "firefox", "version")
_UNSET = "[see override above]"
_TOKEN_FIELD = re.compile(r"token|[cx]srf|nonce|__", re.IGNORECASE)
_FORM_GENERATED_FIELD = re.compile(
    r"(wp-)?submit(\.[xy])?|commit|.*[cx]srf.*|authenticity_token|_token|__RequestVerificationToken"
    r"|__VIEWSTATE.*|__EVENTVALIDATION",
    re.IGNORECASE,
)


def convert_identity(configuration: HeritrixConfig, job: JobBuilder) -> None:
    metadata_beans = configuration.find_beans("CrawlMetadata", default_id="metadata")
    metadata = (
        metadata_beans[0] if metadata_beans else Bean("CrawlMetadata", "metadata", "Heritrix's defaults")
    )
    for name, setting in (("operatorContactUrl", "contact"), ("operatorFrom", "email")):
        if text := metadata.get_text(name):
            job.set_value(setting, text, metadata, name)
    operators = [metadata.get_text(name) for name in ("operator", "organization")]
    if operator := ", ".join(text for text in operators if text and text != _UNSET):
        job.set_value("operator", operator, metadata, "operator")

    template = metadata.get_text("userAgentTemplate") or _DEFAULT_AGENT
    job.set_value(
        "robots_tokens", [*_extract_product_names(template), "browsercrawl"], metadata, "userAgentTemplate"
    )
    if "contact" not in job.values:
        job.add_note(ConversionStatus.TO_DO, "Set `contact` to a URL where site owners can reach you.")
        job.add_note(ConversionStatus.DROPPED, "it needs a valid contact URL.", metadata, "userAgentTemplate")
        return
    agent = template.replace("@VERSION@", "3").replace("@OPERATOR_CONTACT_URL@", job.values["contact"])
    job.set_value("user_agent", f"{agent} browsercrawl", metadata, "userAgentTemplate")
    difference = (
        "`browsercrawl` is added. Sites may serve more to a browser's agent: remove `user_agent` to send one."
    )
    job.add_note(ConversionStatus.DIFFERENT, difference, metadata, "userAgentTemplate")


def _extract_product_names(agent: str) -> list[str]:
    """The product tokens in a User-Agent string that robots.txt rules may name."""
    text = re.sub(r"\+?(https?://\S+|@OPERATOR_CONTACT_URL@)|\S+@\w+\.\S+", "", agent[:2000]).lower()
    words = re.findall(r"([a-z][\w.-]*)(/?)", text.replace("@version@", ""))
    names = [
        word
        for index, (word, slash) in enumerate(words)
        if (slash or index == 0 or re.search("bot|crawl|spider|heritrix", word))
        and word not in _BROWSER_PRODUCT_NAMES
    ]
    return list(dict.fromkeys(names))


def convert_connection(configuration: HeritrixConfig, job: JobBuilder) -> None:
    for fetcher in configuration.find_processors("FetchHTTP", "FetchHTTP2")[-1:]:
        if not fetcher.get_text("sslTrustLevel"):
            difference = "Heritrix accepts any certificate. They are checked here, unless you set `insecure`."
            job.add_note(ConversionStatus.DIFFERENT, difference, fetcher, "sslTrustLevel")
        if socks_host := fetcher.get_text("socksProxyHost"):
            socks_port = fetcher.get_text("socksProxyPort") or 1080
            job.set_value("proxy", f"socks5://{socks_host}:{socks_port}", fetcher, "socksProxyHost")
        host, port, user, password = (
            fetcher.get_text(f"httpProxy{part}") for part in ("Host", "Port", "User", "Password")
        )
        if host and (user or password or "@" in host):
            address = f"{host.rpartition('@')[2]}:{port}"
            job.values["proxy"] = job.make_secret_reference("", "proxy URL")
            job.add_note(ConversionStatus.TO_DO, f"The proxy URL is http://USER:PASSWORD@{address}", fetcher)
        elif host:
            job.set_value("proxy", f"http://{host}:{port}", fetcher, "httpProxyHost")
    for store in configuration.find_beans("CookieStore", "CookieStorage"):
        if source := store.get_property("cookiesLoadFile"):
            job.set_value("cookies", str(configuration.resolve_path(source)), store, "cookiesLoadFile")


def convert_credentials(configuration: HeritrixConfig, job: JobBuilder) -> None:
    for store in configuration.find_beans("CredentialStore"):
        store.get_property("credentials")
    for bean in configuration.find_beans("HttpAuthenticationCredential"):
        host, username = bean.get_text("domain"), bean.get_text("login")
        credential = {"host": host, "username": username} | (
            {"realm": bean.get_text("realm")} if bean.get_text("realm") else {}
        )
        raw_password = bean.get_text("password")
        if job.validate_value("credentials", [credential | {"password": "unknown"}], bean):
            password = job.make_secret_reference(raw_password, f"password of {username} at {host}")
            job.extend_list("credentials", [{**credential, "password": password}])
    for bean in configuration.find_beans("HtmlFormCredential"):
        _convert_form_login(bean, job)
    for bean in configuration.find_processors("FormLoginProcessor"):
        job.add_note(
            ConversionStatus.TO_DO, "it names no login page or fields. Add the login to `logins`.", bean
        )
        bean.mark_reported()


def _convert_form_login(bean: Bean, job: JobBuilder) -> None:
    domain, items = bean.get_text("domain"), bean.get_property("formItems")
    base = f"https://{domain}/" if domain.endswith(":443") else f"http://{domain}/"
    url = urls.normalize_url(bean.get_text("loginUri")) or urls.normalize_url(bean.get_text("loginUri"), base)
    bean.get_property("httpMethod")
    buttons: dict[str, str] = {}
    if isinstance(items, dict) and (generated_fields := list(filter(_FORM_GENERATED_FIELD.fullmatch, items))):
        buttons = {name: str(items[name]) for name in generated_fields if not _TOKEN_FIELD.search(name)}
        items = {name: value for name, value in items.items() if name not in generated_fields}
        difference = (
            f"{', '.join(generated_fields)}: left out of `fields`, as a form has its own button and token."
        )
        job.add_note(ConversionStatus.DIFFERENT, difference, bean, "formItems")
    if not (url and items and isinstance(items, dict)):
        job.add_note(ConversionStatus.DROPPED, "it needs a valid loginUri and some formItems.", bean)
        return
    if not job.validate_value("logins", [{"url": url, "fields": dict.fromkeys(items, "unknown")}], bean):
        return
    host = urls.split_url(url).authority
    texts = {name: value if isinstance(value, str) else "" for name, value in items.items()}
    fields = {
        name: text
        if is_public_field(name) or not text
        else job.make_secret_reference(text, f"{name} at {host}")
        for name, text in texts.items()
    }
    job.extend_list("logins", [{"url": url, "fields": fields, "post": buttons}])
