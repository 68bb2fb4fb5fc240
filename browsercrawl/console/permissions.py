"""The allowlist of settings, files and addresses for jobs submitted to the console."""

import socket
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from types import NoneType

from browsercrawl.policy.addresses import is_public_address, parse_effective_address
from browsercrawl.settings import schema
from browsercrawl.settings.base import Section
from browsercrawl.settings.profiles import list_builtin_profiles

RESERVED_SETTINGS = {
    "out": "the console chooses the output directory. Remove this setting",
    "allow_private": "only `browsercrawl serve --allow-private` can allow private networks. Remove it",
    "private_seeds": "only `browsercrawl serve --allow-private` can allow private networks. Remove it",
}

# Keyed by section class name. File paths in these settings must also pass `Permissions.get_file_error`.
_ALLOWED_SETTINGS = {
    "Settings": """
        seeds follow_links scope max_hops max_pages include exclude accept_prefixes reject_prefixes rules
        sitemaps robots robots_embeds robots_tokens contact email operator vantage user_agent delay per_host
        workers render screenshot pdf ca_file insecure credentials logins cookies storage_state collection
        since dedup wacz verify processes log_level overrides sitemap_from sitemap_to client_certificates
        skipped_seeds
    """,
    "Rule": "accept reject name",
    "Condition": """
        surt host domain regex in_seed_scope hops_over hop_path path_depth_over repetitions_over
        via any all not
    """,
    "LinkSettings": "extra_hops do_not_store do_not_follow logout ignore_case ignore_parameters",
    "TrapSettings": "keep_patterns software_exclusions",
    "PageSettings": """
        width height scale mobile locale timezone timeout answer_timeout frozen_timeout skip_ahead max_batches
        max_clicks max_screenshot_height consent wait_for behaviours steps max_memory explore max_lazy_files
        max_hosted_videos max_combinations
    """,
    "Behaviour": "url click hover avoid",
    "NetworkSettings": """
        connect_timeout idle_timeout total_timeout max_response_bytes max_unsized_bytes reject
        reject_media_types block_list allow_writes
    """,
    "Credential": "host realm username password",
    "ClientCertificate": "host certificate key password",
    "FormLogin": "url form fields post success",
    "LoginCheck": "selector text url",
    "SigningSettings": "key password certificate",
    "WarcSettings": "max_bytes max_seconds",
}
_SECTIONS_WITH_ALLOWED_NUMBERS = (
    "PaceSettings",
    "LimitSettings",
    "TrapSettings",
    "ChangeSettings",
    "TileSettings",
)


@dataclass(frozen=True)
class Permissions:
    """What the `--allow-*` options of `browsercrawl serve` permit."""

    root: Path
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    directories: tuple[Path, ...] = ()
    variables: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()

    def is_setting_allowed(self, section: type[Section], setting_name: str) -> bool:
        """`setting_name` has no list indexes and no override domain, as in `rules.plugin`."""
        name = setting_name.rpartition(".")[2]
        field = schema.get_fields(section)[name]
        is_number = set(schema.get_allowed_types(field.annotation)) <= {int, float, NoneType}
        return (
            isinstance(field.default, Section)  # a section, whose fields are checked individually
            or name in _ALLOWED_SETTINGS.get(section.__name__, "").split()
            or (is_number and section.__name__ in _SECTIONS_WITH_ALLOWED_NUMBERS)
            or any(f"{setting_name}.".startswith(f"{allowed}.") for allowed in self.settings)
        )

    def get_file_error(self, path: Path) -> str | None:
        path = path.resolve()
        directories = (*self.directories, list_builtin_profiles()["default"].parent.resolve())
        is_crawl = path.is_relative_to(self.root) and (path / "job.yaml").is_file()
        if is_crawl or any(map(path.is_relative_to, directories)):
            return None
        return "a job may use a file on the server only if `browsercrawl serve --allow-files` allows it"

    def get_address_error(self, host: str) -> str | None:
        """Check an IP literal or a localhost name. The crawl checks other names when it connects."""
        try:
            is_local = f".{host}".rstrip(".").endswith(".localhost")
            address = parse_effective_address("127.0.0.1" if is_local else host.strip("[]"))
        except ValueError:
            return None
        if is_public_address(address) or any(address in network for network in self.networks):
            return None
        return f"{address} is a private address, which requires `browsercrawl serve --allow-private`"

    def get_hostname_error(self, host: str) -> str | None:
        """Resolve and check `host`, for a crawl that trusts its seeds. An unresolvable name is an error."""
        try:
            address_infos = socket.getaddrinfo(host.strip("[]"), None)
        except OSError, UnicodeError:
            return f"cannot resolve {host}. Check its spelling"
        return next(
            filter(None, (self.get_address_error(str(address_info[4][0])) for address_info in address_infos)),
            None,
        )
