"""The page scripts use the same logout words as the link checks."""

from tests.support.mock_server import JSON, make_page


def test_controls_with_logout_labels_are_not_clicked(cli, server):
    labels = {"/details": "Details", "/finnish": "Kirjaudu ulos", "/spanish": "Salir", "/chinese": "退出系统"}
    server.add_response("/details", "{}", JSON)
    buttons = (f"<button onclick=\"fetch('{path}')\">{label}</button>" for path, label in labels.items())
    seed = server.add_response("/", make_page("".join(buttons), head="<meta charset=utf-8>"))
    cli.capture(seed).expect(0)
    assert labels.keys() & set(server.paths) == {"/details"}
