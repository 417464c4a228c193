//! Reaching the page from elsewhere: the manual's proxy, the QR code, and the link in a notice.

use crate::support::shop::*;
use crate::support::*;

const MANUAL: &str = include_str!("../../docs/web.md");

#[test]
fn a_phone_signs_in_through_the_manuals_proxy_and_follows_a_notice_to_its_item() {
    let (shop, port) = (Shop::new(&[]), free_port());
    assert_says(&shop.fails(&["web", "--qr"]), &["config set web-url"]);
    assert_says(&shop.fails(&["config", "set", "web-url", "http://crew.test"]), &["https://"]);
    assert_says(&shop.fails(&["config", "set", "web-url", "https://crew.test/page"]), &["no path"]);
    let url = format!("https://crew.test:{port}");
    shop.ok(&["config", "set", "web-url", &format!("{}/", url.to_uppercase())]);
    shop.ok(&["config", "set", "notify", &format!("cat >> '{}'", shop.path("notes/told").display())]);
    let printed = shop.ok(&["web", "--qr"]);
    let (code, link) = printed.trim_end().rsplit_once('\n').unwrap();
    assert!(
        link.starts_with(&format!("{url}/#")) && code.lines().count() > 20 && code.contains("█▀▀▀▀▀█"),
        "{printed}"
    );

    let request = "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout crew.key -out crew.pem -subj /CN=crew.test";
    Running::start(shop.program(system("openssl")).args(request.split(' '))).finish().ok();
    let server = MANUAL.split("```nginx").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let server = server.replace("listen 443", &format!("listen 127.0.0.1:{port}")).replace("/etc/ssl/crewline/", "");
    let _nginx = nginx(&shop, port, &server.replace("8790", &shop.json(&["config"])["web_port"].to_string()));

    let id = shop.add_file("a");
    let notice = eventually("the owner is told", || Some(shop.notes("told")).filter(|text| text.ends_with('\n')));
    let item = format!("{url}/changes/{id}");
    assert!(notice.split(' ').any(|word| word == item), "{notice}");
    let phone = Browser::start().profile(PHONE);
    phone.open(&item).says("main", "You are not signed in");
    phone.open(link).says("h1", "Board").open(&item).click("#approve").says("#subject", "merged as");
    assert_eq!(shop.json(&["web", "sessions"])[0]["url"], url);
    let told = eventually("the merge is told", || shop.notes("told").lines().nth(1).map(String::from));
    phone.open(told.split(' ').find(|word| word.starts_with(&url)).unwrap()).says(".message", "is on main");

    // Whoever has that name next can read what the phone keeps for it.
    shop.ok(&["config", "set", "web-url", "https://other.test"]);
    eventually("its session has ended", || shop.json(&["web", "sessions"]) == serde_json::json!([]));
}

#[test]
fn the_command_opens_a_browser_and_the_port_is_remembered_until_it_is_taken_or_turned_off() {
    let fx = Fixture::new();
    fx.sh(r#"printf '#!/bin/sh\necho "$1" >> opened\n' > browser; chmod +x browser"#);
    let browser = fx.path("browser");
    let fx = fx.env("BROWSER", browser);
    assert_eq!(fx.json(&["status"])["web"], serde_json::Value::Null);
    fx.json(&["web"]);
    let link = fx.ok(&["web"]);
    eventually("only this link is opened", || {
        std::fs::read_to_string(fx.path("opened")).is_ok_and(|opened| opened == link)
    });

    let (tab, url) = (Browser::start().profile(DESK), text_of(&fx.json(&["status"])["web"]));
    tab.open(link.trim()).says("h1", "Board");
    fx.stop_broker();
    assert_eq!(fx.json(&["status"])["web"], url);
    drop(tab);
    fx.stop_broker();
    let _taken = std::net::TcpListener::bind(url.trim_start_matches("http://")).unwrap();
    assert_says(&fx.ok(&["status"]), &["not listening", "crewline web"]);
    assert_eq!(fx.json(&["web", "sessions"]), serde_json::json!([]), "a page may have given its session to that port");
    let moved = fx.run(&["web", "--json"]);
    assert_says(&moved.stderr, &["is taken"]);
    let address = text_of(&fx.json(&["status"])["web"]).replace("http://", "");
    assert_says(&moved.ok(), &[&address]);
    fx.ok(&["config", "unset", "web-port"]);
    eventually("the port is closed", || std::net::TcpStream::connect(&address).is_err());
}
