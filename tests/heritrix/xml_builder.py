"""Builds Spring XML for the importer's tests."""

from xml.sax.saxutils import escape


class Xml(str):
    pass


def make_document(*parts):
    return f'<beans xmlns="http://www.springframework.org/schema/beans">\n{chr(10).join(parts)}\n</beans>'


def make_bean(class_name, name=None, /, **properties):
    java_class = class_name if "." in class_name else f"org.archive.modules.{class_name}"
    body = "".join(
        f'<property name="{key}">{_format_value(value)}</property>' for key, value in properties.items()
    )
    identifier = f' id="{name}"' if name else ""
    return Xml(f'<bean{identifier} class="{java_class}">{body}</bean>')


def make_rule(class_name, decision=None, **properties):
    return make_bean(f"{class_name}DecideRule", **properties, **({"decision": decision} if decision else {}))


def make_reference(name):
    return Xml(f'<ref bean="{name}"/>')


def make_seeds(*lines):
    return make_bean("TextSeedModule", "seeds", textSource=make_bean("ConfigString", value="\n".join(lines)))


def make_scope(*rules):
    return make_bean("DecideRuleSequence", "scope", rules=list(rules))


def _format_value(value):
    if isinstance(value, list):
        return f"<list>{''.join(map(_format_value, value))}</list>"
    if isinstance(value, dict):
        entries = (f'<entry key="{key}">{_format_value(item)}</entry>' for key, item in value.items())
        return f"<map>{''.join(entries)}</map>"
    return value if isinstance(value, Xml) else f"<value>{escape(str(value))}</value>"
