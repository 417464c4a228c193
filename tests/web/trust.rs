//! The page is the owner's key.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::shop::*;
use crate::support::*;
use crate::{import, propose, raw, runs_commands, session_of};

const SECRET: &str = "The secret plan";

/// A crew with a question for its owner, and the bot's token.
fn crew_with_question() -> (Fixture, String, String) {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("lead");
    let task = task_id(&fx.run_as(&token, &["ask", "@owner", SECRET, "--no-wait"]).ok());
    (fx, token, task)
}

/// A server on another port. It serves an empty page, and keeps the head of every request.
fn other_server() -> (u16, Arc<Mutex<String>>) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<String>>::default());
    let (port, heads) = (listener.local_addr().unwrap().port(), heard.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let heads = heads.clone();
            std::thread::spawn(move || {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                heads.lock().unwrap().push_str(&head.join("\n"));
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\nconnection: close\r\n\r\n<title>Other</title><body>"
                )
            });
        }
    });
    (port, heard)
}

#[test]
fn without_a_session_nothing_is_shown_or_done_and_no_token_is_one() {
    let (fx, token, task) = crew_with_question();
    let browser = Browser::start();
    let (owner, stranger) = (browser.signed_in(&fx, DESK), browser.profile(DESK));
    let url = &owner.url;
    let shell = raw(url, "GET /", &[]);
    let key = std::fs::read_to_string(fx.private().join("owner.key")).unwrap();
    for path in ["/inbox", "/mail", &format!("/tasks/{task}"), "/live?event=0", "/changes/chg_00000000/attachments/0"] {
        assert_eq!(
            raw(url, &format!("GET {path}"), &[]).split_once("\r\n\r\n").unwrap().1,
            shell.split_once("\r\n\r\n").unwrap().1
        );
        for secret in [&token, &key, ""] {
            assert!(
                raw(url, &format!("GET {path}"), &[&format!("Crewline-Session: {secret}")]).starts_with("HTTP/1.1 401")
            );
        }
    }
    assert_omits(&raw(url, "GET /inbox", &[&format!("Authorization: Bearer {token}")]), &[SECRET]);
    assert!(raw(url, "POST /crews/real-test/pause", &[]).starts_with("HTTP/1.1 401"));
    assert!(raw(url, "POST /sign-in", &[&format!("Crewline-Link: {token}")]).starts_with("HTTP/1.1 401"));
    stranger.open(&format!("{url}/inbox#sign-in={token}")).says("main", "You are not signed in");
    assert_omits(&fx.run_as(&token, &["web", "--json"]).failed(), &["sign-in"]);
    assert_says(&raw(url, "GET /inbox", &[&session_of(&owner)]), &[SECRET]);
    assert_eq!(fx.json(&["crew", "list"])[0]["paused"], false);

    let session = text_of(&owner.evaluate("localStorage.session"));
    fx.run_as(&session, &["tasks"]).failed();
    assert!(files_under(&fx.home()).iter().all(|(_, text)| !text.contains(&session)), "it is kept only as a hash");
}

#[test]
fn a_link_works_once_and_sessions_are_listed_revoked_and_expire() {
    let (fx, ..) = crew_with_question();
    let (browser, link) = (Browser::start(), text_of(&fx.json(&["web"])["url"]));
    let [first, second] = [DESK, PHONE].map(|screen| browser.profile(screen));
    first.open(&link).says("h1", "Board");
    assert_omits(&text_of(&first.evaluate("location.href")), &["sign-in"]);
    second.open(&link).says("main", "This link has been used");
    for tab in [&second, &first] {
        tab.open("about:blank").open(&text_of(&fx.json(&["web"])["url"])).click("#to-inbox").says("main", SECRET);
    }
    let sessions = items_of(&fx.json(&["web", "sessions"]));
    assert_eq!(sessions.len(), 2, "a browser's new session replaces its last");
    assert_says(&fx.ok(&["web", "sessions"]), &["Chrome on Linux"]);

    fx.ok(&["backup", "copy.db"]);
    fx.ok(&["web", "revoke", &text_of(&sessions[0]["id"])[..6]]);
    second.says("main", "Your session has expired, or was revoked").lacks("#top");
    fx.ok(&["restore", "copy.db"]);
    fx.start_broker();
    second.reload().says("main", "You are not signed in");

    let third = browser.signed_in(&fx, PHONE);
    third.click("#settings-menu summary").choose("#settings-menu", "Sessions and sign-out").choose("main", "Revoke");
    first.says("main", "You are not signed in");
    third.choose("main", "Sign out").choose("#question", "Sign out").says("main", "You are not signed in");
    let unused = text_of(&fx.json(&["web"])["url"]);
    fx.ok(&["web", "revoke", "--all"]);
    first.open(&unused).says("main", "This link has been used, or has expired");

    let last = browser.signed_in(&fx, DESK);
    let _broker = fx.serve_ahead("+31d");
    last.says("main", "Your session has expired");
    fx.stop_broker();
}

#[test]
fn another_site_or_port_gets_no_secret_reads_nothing_and_cannot_act_or_frame_the_page() {
    let ((fx, ..), (port, heard)) = (crew_with_question(), other_server());
    let owner = Browser::start().signed_in(&fx, DESK);
    let (other, url) = (owner.sibling(), &owner.url);
    for host in ["127.0.0.1", "elsewhere.test"] {
        other.open(&format!("http://{host}:{port}/"));
        let outcomes = other.evaluate(&format!(
            "(async () => {{
                const tried = (request) => request.then((reply) => reply.text(), () => 'refused');
                const frame = Object.assign(document.createElement('iframe'), {{ src: '{url}/inbox' }});
                await new Promise((resolve) => {{ frame.onload = resolve; document.body.append(frame); }});
                return [
                    localStorage.length + document.cookie,
                    await tried(fetch('{url}/inbox', {{ credentials: 'include' }})),
                    await tried(fetch('{url}/inbox', {{ headers: {{ 'Crewline-Session': 'guess' }} }})),
                    await tried(fetch('{url}/crews/real-test/pause', {{ method: 'POST', mode: 'no-cors', credentials: 'include', body: new URLSearchParams() }})),
                ];
            }})()"
        ));
        assert_eq!(outcomes, json!(["0", "refused", "refused", "refused"]));
        assert_says(&other.call("errors", json!([])).to_string(), &["frame-ancestors", "CORS"]);
    }
    assert_eq!(fx.json(&["crew", "list"])[0]["paused"], false);
    assert_eq!(owner.call("context", json!(["cookies"])), json!([]));
    assert_omits(&heard.lock().unwrap().to_lowercase(), &["cookie", "crws_"]);
    let origin = format!("Origin: http://127.0.0.1:{port}");
    assert!(raw(url, "POST /crews/real-test/pause", &[&session_of(&owner), &origin]).starts_with("HTTP/1.1 403"));
}

#[test]
fn the_host_list_fails_closed_and_no_reply_may_be_cached() {
    let (fx, ..) = crew_with_question();
    let owner = Browser::start().signed_in(&fx, DESK);
    let (url, session) = (&owner.url, session_of(&owner));
    let mut replies = Vec::new();
    for hosts in [
        &["Host: rebound.test"][..],
        &["Host: 127.0.0.1.rebound.test"],
        &["Host:"],
        &["Host: localhost", "Host: rebound.test"],
    ] {
        replies.push(raw(url, "GET /inbox", &[hosts, &[&session]].concat()));
        assert!(replies.last().unwrap().starts_with("HTTP/1.1 403"), "{hosts:?}");
    }
    let rebound = owner.sibling();
    rebound.open(&url.replace("127.0.0.1", "rebound.test")).says("body", "This Host is not allowed");
    // Chromium's own view of plain text has a style that the policy blocks.
    rebound.call("errors", json!([]));
    assert_says(&raw(url, "GET /inbox", &["Host: localhost:1234", &session]), &[SECRET]);
    for line in [
        "GET /",
        "GET /assets/main.js",
        "GET /inbox",
        "GET /nowhere",
        "POST /sign-in",
        "POST /crews/real-test/pause",
        "PUT /",
    ] {
        replies.extend([raw(url, line, &[]), raw(url, line, &[&session])]);
    }
    for reply in replies {
        assert_says(&reply, &["cache-control: no-store", "default-src 'none'; script-src 'self';", "nosniff"]);
        assert_omits(reply.split("\r\n\r\n").next().unwrap(), &["unsafe-", "access-control-", "set-cookie"]);
    }
}

#[test]
fn whatever_a_bot_wrote_stays_inert_and_loads_nothing() {
    let (shop, (port, heard)) = (Shop::new(&[REVIEWED]), other_server());
    let away = format!("http://127.0.0.1:{port}");
    let html = format!("\"'></textarea></pre><img src={away}/a onerror=alert(1)><script>alert(2)</script>\u{202e}END");
    let markdown = format!(
        "{html}\n\n![b]({away}/b) [c](javascript:alert(3)) [d](//elsewhere.test) <link rel=stylesheet href={away}/e>\n\n<h1 id=review>"
    );
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9' onload='alert(4)'><script>alert(5)</script><image href='{away}/f'/></svg>"
    );
    write_file(&shop.path("notes/text"), &markdown);
    write_file(&shop.path("<b>.svg"), svg);
    let edits =
        r#"cp "$NOTES/text" '"><img src=x onerror=alert(6)>.html'; echo 'cat "$NOTES/text"' > hook; cat "$NOTES/text""#;
    let change = shop.add(&format!("{}\nDO: {edits}", &html[..60]), &["--attach", "<b>.svg"]);
    shop.reaches(&change, "needs_owner");
    shop.ok(&["crew", "set", "shop", "--specs"]);
    import(&shop, &[("a.md", &format!("# {markdown}"))]);
    let mut sly = shop.shim(&shop.add_external_to("shop", "<i>sly"));
    let (task, proposal) =
        (sly.task("owner", &markdown), propose(&mut sly, "a.md", &format!("{markdown}\n"), &html, None));

    let tab = Browser::start().signed_in(&shop, DESK);
    let pages = format!(
        "/ /changes/new /changes/{change}?split=true /changes/{change}/checks /changes/{change}/activity /inbox /mail /tasks /tasks/{task} \
         /specs /specs?q=script /specs/shop/a.md /proposals/{proposal} /proposals/{proposal}?rendered=true /changes/{change}"
    );
    for page in pages.split(' ') {
        let shown = tab.open(page).text("main");
        assert!(shown.contains("</textarea></pre><img") && !shown.contains('\u{202e}'), "{page}: {shown}");
        let foreign = "main :is(script, link, iframe, [onerror], [href^=javascript], [href*=elsewhere], img:not([data-attachment] *))";
        assert_eq!(tab.count(foreign), 0, "{page}");
    }
    eventually("the picture is shown", || tab.evaluate("document.querySelector('main img').naturalWidth") == 9);
    tab.open(&format!("/changes/{change}/attachments/0")).says("main", "There is no such page");
    assert!(tab.requests().iter().all(|url| url.starts_with(&tab.url) || url.starts_with("data:")));
    assert_eq!(*heard.lock().unwrap(), "");

    let inline = "try { document.body.insertAdjacentHTML('beforeend', '<img src=x onerror=alert(7)>') } catch (error) { error.name }";
    assert_eq!(tab.evaluate(inline), "TypeError", "the policy is a second guard");
    tab.call("errors", json!([]));
}

#[test]
fn an_approval_is_for_the_commit_that_was_on_screen() {
    let shop = Shop::new(&[]);
    let id = shop.add_file("a");
    shop.reaches(&id, "needs_owner");
    shop.show(&id);
    let tab = Browser::start().signed_in(&shop, DESK);
    tab.open(&format!("/changes/{id}")).says("#diff", "1 file");
    shop.ok(&["change", "comment", &id, "HEED: echo unread > b"]);
    shop.until(&id, "it is revised", |change| change["revision"] == 2 && change["state"] == "needs_owner");
    tab.sees("#revised");
    assert_omits(&tab.text("#diff"), &["unread"]);
    tab.click("#approve").says(".error", "not the one you saw");
    assert_says(&raw(&tab.url, &format!("POST /changes/{id}/approve"), &[&session_of(&tab)]), &["422"]);
    assert_says(&shop.fails(&["change", "approve", &id]), &["not the one you saw"]);
    tab.choose("#revised", "Show it").says("#diff", "unread").click("#approve").says("#subject", "merged as");
}

#[test]
fn an_approval_is_for_the_command_that_was_on_screen() {
    let model = Model::start(runs_commands);
    let fx = Fixture::new().on_model(&model).with_crew(&[NO_SANDBOX]);
    fx.add_claude("bot");
    let (tab, first) = (Browser::start().signed_in(&fx, DESK), fx.ask("bot", "Run: printenv TERM", &[]));
    tab.open("/inbox").call("element", json!(["button:text-is('Approve')", "hover"]));
    fx.ok(&["task", "cancel", &first]);
    let second = fx.ask("bot", "Run: printenv HOME", &[]);
    let is_asked = |line: &serde_json::Value| line["kind"] == "approval" && line["task"] == second;
    eventually("the next is asked", || items_of(&fx.json(&["inbox", "--keep"])).iter().any(is_asked));
    tab.sees("#held").says(".command", "printenv TERM");
    for step in ["down", "up"] {
        tab.call("mouse", json!([step]));
    }
    tab.says(".command", "printenv HOME").says("#toasts, .error", "its task has ended");
    assert!(items_of(&fx.json(&["inbox", "--keep"])).iter().any(is_asked));
}
