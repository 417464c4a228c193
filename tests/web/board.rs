//! The board, and adding to it.

use serde_json::json;

use crate::on_both_screens;
use crate::support::shop::*;
use crate::support::*;

#[test]
fn a_change_with_an_attachment_a_priority_and_a_dependency_moves_across_the_board() {
    on_both_screens(|browser, screen| {
        let shop = Shop::new(&[]);
        let tab = browser.signed_in(&shop, screen);
        tab.says("main", "No changes yet");
        let first = shop.add(&format!("Slow one\nDO: {}; touch slow", wait_for("slow")), &[]);
        tab.says("#column-underway", "Slow one");

        write_file(&shop.path("mock up.txt"), "blue");
        tab.choose("main", "New change").fill("#request", "Second\nDO: touch second").fill("#priority", "3");
        tab.call("element", json!(["#attachments", "setInputFiles", shop.path("mock up.txt")]));
        tab.click(&format!("#after-{first}")).choose("main", "Add change");
        tab.says("#column-waiting", "Second it comes after \"Slow one\", which is building");
        let second = shop.show(&text_of(&shop.json(&["change", "list"])[1]["id"]));
        assert_holds(&second, &json!({"request": "Second\nDO: touch second", "priority": 3, "after": [first]}), "it");
        assert_eq!(std::fs::read_to_string(text_of(&second["attachments"][0])).unwrap(), "blue");

        shop.release("slow");
        tab.says("#digest", "2 to review").says("#column-yours", "Slow one");
        shop.ok(&["change", "approve", &first]);
        tab.says("#column-done", "Slow one merged").says("#digest", "1 merged 1 to review 0 stuck");
        tab.choose("#column-yours", "Second");
        assert_eq!(tab.call("download", json!(["[data-attachment]", shop.path("saved")])), "mock up.txt");
        assert_eq!(std::fs::read_to_string(shop.path("saved")).unwrap(), "blue");
    });
}

#[test]
fn a_list_becomes_several_changes_and_a_refused_one_loses_nothing() {
    let shop = Shop::new(&[]);
    shop.ok(&["crew", "pause"]);
    let tab = Browser::start().signed_in(&shop, DESK);
    tab.press("n").fill("#request", "1. One\n2. Two (after 7)").click("[name=list]").press("Tab");
    tab.choose("main", "Add change").says(".error", "there is no such item");
    tab.fill("#priority", "5").reload().sees("[name=list]:checked");
    assert_eq!([tab.value("#request"), tab.value("#priority")], ["1. One\n2. Two (after 7)", "5"]);
    assert_eq!(tab.sibling().open("/changes/new").value("#request"), "");
    tab.fill("#request", "- One\n\nA last word.").press("Control+Enter").says(".error", "belongs to no item");

    tab.call("element", json!(["#attachments", "setInputFiles", big_file(&shop)]));
    assert_says(&text_of(&tab.evaluate("attachments.validationMessage")), &["big is over the limit of 25 MiB"]);
    tab.reload()
        .says("#attach-again", "big")
        .fill("#request", "1. One\n2. Two (after 1)\n- [x] Old")
        .press("Control+Enter");
    tab.says("#toasts", "Added 2 changes. Passed over 1 ticked item.").says("#column-waiting", "Two it comes after");
    tab.says("#hold-ups", "shop is paused").choose("#hold-ups", "Resume").lacks("#hold-ups form");
    assert_eq!(tab.open("/changes/new").value("#request"), "");
}

fn big_file(fx: &Fixture) -> std::path::PathBuf {
    std::fs::File::create(fx.path("big")).unwrap().set_len((25 << 20) + 1).unwrap();
    fx.path("big")
}

#[test]
fn the_summary_counts_from_when_its_owner_left_and_long_columns_go_on_in_a_list() {
    let shop = Shop::new(&[AUTO]);
    shop.reaches(&shop.add_file("early"), "merged");
    let tab = Browser::start().signed_in(&shop, DESK);
    let left = tab.evaluate("Date.now()");
    shop.reaches(&shop.add_file("late"), "merged");
    shop.reaches(&shop.add("Hopeless\nDO: echo broken > a.txt\nFIX: echo broken >> a.txt", &[]), "stuck");
    tab.says("#digest", "2 merged 0 to review 1 stuck");
    tab.evaluate(&format!("localStorage.away = {left}"));
    tab.reload().says("#digest", "1 merged 0 to review 1 stuck").says("#column-yours", "Hopeless its check fails");

    shop.ok(&["crew", "pause"]);
    write_file(&shop.path("list.md"), (0..110).map(|n| format!("- Item {n}\n")).collect::<String>());
    let added = items_of(&shop.json(&["change", "add", "--from", "list.md"]));
    tab.says("#column-waiting h2", "110").choose("#column-waiting", "Show all").says("#changes", "Item 109");
    let ids: Vec<String> = added.iter().map(|change| text_of(&change["id"])).collect();
    shop.ok(&["change", "drop"].into_iter().chain(ids.iter().map(String::as_str)).collect::<Vec<_>>());
    tab.choose("#tabs", "Done").says("#changes", "dropped");
    assert_eq!(tab.count("#changes li"), 100);
    tab.choose("main", "Older").says("#changes", "Add early");
    assert_eq!(tab.count("#changes li"), 12, "those that ended in one instant are each listed once");
}

#[test]
fn the_demo_has_something_on_every_page_and_leaves_nothing_behind() {
    let fx = Fixture::new();
    let demo = fx.spawn(&["demo", "--web", "--json"]);
    let link = eventually("the demo gives its link", || serde_json::from_str::<serde_json::Value>(&demo.stdout()).ok());
    let tab = Browser::start().profile(DESK);
    tab.open(&text_of(&link["url"])).choose("#column-yours", "Open at 8").says("#diff", "8 to 17");
    tab.click("#approve").says("#subject", "merged as");
    tab.click("#to-inbox").says("main", "open on Saturdays?").click("#to-specs").says("main", "Let two things be free");
    processes::signal(demo.pid(), nix::sys::signal::Signal::SIGINT);
    demo.finish().ok();
    assert_eq!(std::fs::read_dir(fx.path("tmp")).unwrap().count(), 0);
}
