//! Reading a change, and deciding on it.

use serde_json::json;

use crate::on_both_screens;
use crate::support::shop::*;
use crate::support::*;

const CODE: &str = r#"Add code
DO: printf 'fn main() {\n    let answer = 41;\n}\n' > main.rs; sed -i /^7$/d list.txt; seq 1 50 > Cargo.lock"#;

fn line(file: &str, number: &str) -> String {
    format!(".file[data-file='{file}'] button[value={number}]")
}

fn opened(browser: &Browser, screen: Screen, shop: &Shop, request: &str) -> (Tab, String) {
    let (id, tab) = (shop.add(request, &[]), browser.signed_in(shop, screen));
    shop.until(&id, "it waits for the owner", |change| change["waits_for_owner"] == true);
    tab.open(&format!("/changes/{id}"));
    (tab, id)
}

#[test]
fn comments_on_lines_survive_a_reload_reach_the_builder_and_the_revision_merges() {
    on_both_screens(|browser, screen| {
        let shop = Shop::new(&[REVIEWED]);
        let (tab, id) = opened(browser, screen, &shop, CODE);
        tab.says("#last-check", "The check passed")
            .says("#last-review", "@reviewer approved")
            .says("#last-review", "Fine.");
        tab.says(".file .keyword", "let").sees(".file.folded[data-file='Cargo.lock']");

        tab.click(&line("main.rs", "n1"));
        match screen.width == DESK.width {
            true => tab.call("element", json!([line("main.rs", "n2"), "click", {"modifiers": ["Shift"]}])),
            false => tab.call("element", json!([line("main.rs", "n2"), "tap"])),
        };
        tab.type_text("Off by one.").click(&line("list.txt", "o7")).type_text("Why is this gone?");
        tab.fill("#review textarea", "See my notes.\nHEED: sed -i s/41/42/ main.rs");
        tab.reload().says("#draft-count", "2").choose("#toolbar", "Side by side").sees(".sides");
        assert_eq!(tab.value("[data-file='main.rs'] .row + .notes textarea"), "Off by one.");
        assert_eq!(tab.value("[data-file='list.txt'] .row + .notes textarea"), "Why is this gone?");
        tab.click("#approve").says("#question", "You have not sent 3 comments").choose("#question", "Go back");

        tab.click("#send-comments").lacks(".draft").choose("#revised", "Show it").says("#subject", "revision 2");
        let told = [
            "main.rs, line 1",
            "> fn main() {\n>     let answer = 41;",
            "Off by one.",
            "> 7",
            "Why is",
            "See my notes.",
        ];
        assert_in_order(&shop.briefs()[1], told);
        assert_eq!(shop.briefs().len(), 2, "the comments came as one request");
        tab.says("[data-file='main.rs'] .row + .notes", "Off by one.").says("#general-comments", "See my notes.");
        assert_eq!(tab.value("#review textarea"), "");

        tab.choose("#toolbar", "Since last review").says(".file-list summary", "1 file +1 −1");
        assert_eq!(tab.reload().text("mark"), "41\n42");
        tab.click("#approve").says("#subject", "merged as");
        assert_says(&shop.git("git show main:main.rs"), &["42"]);
        assert_eq!(shop.listed(&id)["state"], "merged");
        tab.click(&line("main.rs", "n2")).type_text("Name it.").fill("#review textarea", "One more thing");
        tab.click("#send-comments").says("h1", "One more thing").says("#request", "Name it. On main.rs, line 2");
        assert_eq!(items_of(&shop.json(&["change", "list"])).len(), 1, "one review is one follow-up");
    });
}

#[test]
fn a_stuck_change_shows_its_log_and_steps_and_can_be_retried_or_dropped() {
    on_both_screens(|browser, screen| {
        let shop = Shop::new(&["rounds = 0"]);
        let hook =
            r#"DO: echo 'printf "\033[31mnot today\033[0m\n"; test -e "$NOTES/mended" || exit 1' > hook; echo Hooked."#;
        let (tab, id) = opened(browser, screen, &shop, &format!("Hook it\n{hook}"));
        tab.says("#subject", "stuck").says("#last-check", "The check failed").lacks("#approve");
        assert_eq!(tab.choose("#verdicts", "See its log").sees(".log").text(".check[open] .log"), "not today");
        tab.choose("#tabs", "Activity").says(".run", "@builder").says(".run", "Hooked.").choose("#tabs", "Review");
        shop.release("mended");
        tab.fill("#review textarea", "Advice.").click("#retry").says("#question", "not sent what you typed");
        tab.choose("#question", "Retry").says("#last-check", "The check passed").sees("#approve");
        tab.click(".row button >> nth=0").type_text("A draft.").click("#drop").choose("#question", "Drop");
        tab.says("#subject", "dropped").reload().says(".left-over", "Advice.").lacks("#review");
        assert_eq!(tab.value(".draft textarea"), "A draft.");
        tab.choose(".left-over", "Discard").reload().sees(".draft").lacks(".left-over");
        assert_eq!(shop.listed(&id)["state"], "dropped");
    });
}

#[test]
fn every_kind_of_file_is_shown_for_what_it_is() {
    let shop = Shop::new(&[]);
    shop.git("seq 100 130 > 'old name'; echo x > gone; echo x > tool; printf 'a\\n' > dos; echo x > link; git add .; git commit -qm More");
    let edits = r#"mkdir 'a b'; git mv 'old name' 'a b/new "é"'; rm gone link; ln -s /etc link; chmod +x tool; : > 'empty file';
        printf 'a\r\n' > dos; printf '\0\1' > 'a b/x.bin'; printf 'caf\351' > latin; printf -- '-- a\n++ b\ndiff --git a/x b/x\n' > diff;
        echo tab > "$(printf 'new\tline\n.')"; echo '// @generated' > made.go"#;
    let (tab, _) = opened(&Browser::start(), DESK, &shop, &format!("Odd files\nDO: {}", edits.replace('\n', " ")));
    let headers = tab.text(".file > header").replace(" Viewed", "");
    let expected = [
        "old name → a b/new \"é\" renamed +0 −0",
        "a b/x.bin new binary +0 −0",
        "diff new +3 −0",
        "dos +1 −1",
        "empty file new +0 −0",
        "gone deleted +0 −1",
        "latin new +1 −0",
        "link deleted +0 −1",
        "link new symbolic link +1 −0",
        "made.go new generated +1 −0",
        r"new\tline\n. new +1 −0",
        "tool executable +0 −0",
    ];
    assert_eq!(headers.lines().collect::<Vec<_>>(), expected);
    tab.sees("[data-file=dos] .added .crlf").says("[data-file=latin] .unended", "caf\u{fffd}");
    tab.click("[data-file='made.go'] .fold").says("[data-file='made.go'] .row", "// @generated");
    tab.click("[data-file^=new] .row button").type_text("Why?").click("#send-comments").says("#toasts", "Sent");
}

#[test]
fn a_diff_of_20000_lines_comes_in_parts_and_its_last_line_takes_a_comment() {
    let shop = Shop::new(&[]);
    let (tab, id) = opened(
        &Browser::start(),
        DESK,
        &shop,
        "Long\nDO: seq 1 20000 | sed 's/.*/let a& = &;/' > long.rs; echo end > z",
    );
    tab.lacks("[data-part]");
    assert_eq!(tab.count(".row"), 20_001);
    tab.click(".viewed >> nth=0").reload().sees(".folded[data-file='long.rs']").click(".fold >> nth=0");
    tab.click(&line("long.rs", "n20000")).type_text("The last.").click("#send-comments").says("#toasts", "Sent");
    assert_holds(&shop.show(&id)["comments"][0], &json!({"line": 20000, "quote": "let a20000 = 20000;"}), "it");
}

#[test]
fn a_review_can_be_done_with_the_keyboard_alone() {
    let shop = Shop::new(&[]);
    let (tab, id) = opened(&Browser::start(), DESK, &shop, "Add a\nDO: seq 1 3 > a");
    tab.press("?")
        .says("#help", "Next and previous")
        .press("Escape g i")
        .says("h1", "Inbox")
        .press("g b")
        .says("h1", "Board");
    tab.press("j Enter")
        .sees(".row")
        .press("j j Enter")
        .type_text("Fewer.\nHEED: echo 1 > a")
        .press("Escape r Control+Enter");
    tab.sees("#revised");
    assert_says(&shop.briefs()[1], &["On a, line 2", "Fewer."]);
    tab.press("Escape Shift+R").says("#subject", "revision 2").sees("#approve").press("r Tab Tab Tab Enter");
    shop.reaches(&id, "merged");
}

#[test]
fn a_newer_revision_never_comes_unannounced_and_the_state_goes_on_beside_the_one_being_read() {
    let shop = Shop::new(&[]);
    let (tab, id) = opened(&Browser::start(), DESK, &shop, CODE);
    let revise = |revision: u32| {
        shop.ok(&["change", "comment", &id, &format!("HEED: echo unread{revision} > b")]);
        shop.until(&id, "it is revised", |change| change["revision"] == revision && change["state"] == "needs_owner");
    };
    tab.choose("#tabs", "Activity").sees("#story");
    revise(2);
    tab.choose("#tabs", "Review").says("#diff", "unread2").choose("#swapped", "Got it");
    revise(3);
    tab.sibling().open(&format!("/changes/{id}")).choose("#swapped", "Got it");
    tab.sees("#revised").choose("#toolbar", "Side by side").says("#diff", "unread3").choose("#swapped", "Got it");
    revise(4);
    // A comment on what is on screen does not make the revision after it a reviewed one.
    shop.ok(&["crew", "pause"]);
    tab.sees("#revised").click(&line("list.txt", "o7")).type_text("Gone?").click("#send-comments");
    tab.says("#subject", "building").says("#revision", "revision 3").says("#diff", "unread3");
    assert_eq!(tab.says(".row + .notes", "Gone?").count(".note .label"), 0);
    tab.choose("#revised", "Show it").choose("#toolbar", "Since last review").says("#diff", "unread4");
    assert_eq!(tab.text("#swapped"), "");
}
