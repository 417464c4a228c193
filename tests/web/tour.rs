//! Every page, empty and crowded, in both themes and at both widths. The pictures are left in `target/tmp/screenshots`.
//!
//! `UPDATE_SNAPSHOTS=1 cargo test --test web crowded` also makes `docs/review.png`.

use std::path::Path;

use serde_json::json;

use crate::support::shop::Shop;
use crate::support::*;
use crate::{import, propose, raw, session_of};

const CART: &str = r#""""A customer's cart."""

from dataclasses import dataclass, field


@dataclass
class Cart:
    prices: dict[str, int] = field(default_factory=dict)

    def add(self, item: str, cents: int) -> None:
        self.prices[item] = cents

    def total(self) -> int:
        return sum(self.prices.values())
"#;
const COUPONS: &str = r#"CODES = {"SPRING": 10, "STAFF": 25}


def discount(code: str, cents: int) -> int:
    # An unknown code is a typo, and takes nothing off.
    return cents * CODES.get(code.upper(), 0) // 100
"#;
const SPEC: &str = "# Checkout\n\nA cart becomes an order in **three steps**. See [the prices](prices.md).\n\n## Steps\n\n\
    1. Reserve the stock\n2. Take the payment\n3. Send the receipt\n\n| Method | Fee | Refund within |\n|---|--:|---|\n\
    | Card | 1.4% | 5 days |\n| Transfer | none | 10 days |\n\n```python\ndef pay(order):\n    return charge(order.total())\n```\n";

/// Fails for a serious fault that axe finds, and for a page that is wider than its screen.
fn tour(fx: &Fixture, state: &str, pages: &[(&str, String)]) {
    let (browser, mut faults) = (Browser::start(), Vec::new());
    for screen in [DESK, PHONE] {
        let tab = browser.signed_in(fx, screen);
        for (name, path) in pages {
            tab.open(path);
            if *name == "review" {
                tab.click("[data-file='coupons.py'] button[value=n6]")
                    .fill(".draft textarea", "Should an unknown code be an error?");
                tab.evaluate("scrollTo(0, 0)");
            }
            if tab.evaluate("document.documentElement.scrollWidth").as_u64() > Some(screen.width.into()) {
                faults.push(format!("{name}, {}: too wide", screen.name));
            }
            for theme in ["light", "dark"] {
                let view = format!("{state}-{name}-{}-{theme}", screen.name);
                faults.extend(
                    items_of(&tab.prefer(theme).call("axe", json!([]))).iter().map(|fault| format!("{view}: {fault}")),
                );
                tab.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("screenshots/{view}.png")), true);
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn lists() -> Vec<(&'static str, String)> {
    let names = ["inbox", "crew", "tasks", "mail", "spend", "specs", "changes"].map(|name| (name, format!("/{name}")));
    [("board", "/".into()), ("new", "/changes/new".into())].into_iter().chain(names).collect()
}

#[test]
fn every_empty_page_is_accessible_and_fits() {
    tour(&Fixture::new(), "empty", &[lists(), vec![("failed", "/changes/chg_00000000".into())]].concat());
}

fn script(request: &Request, never: &Gate) -> Reply {
    let (task, bash) = (|| request.last_task(), |command: &str| Reply::tool("Bash", json!({"command": command})));
    let command = request.shown.lines().find_map(|line| line.strip_prefix("Run: "));
    match request.bot.as_str() {
        "reviewer" => {
            let result = "It does what was asked, and rounds in the customer's favour.";
            Reply::crew_tool("complete_task", json!({"task_id": task(), "result": result, "verdict": "approve"}))
        }
        "ops" => command.map_or_else(Reply::end_turn, bash),
        _ if request.shown.contains("Let a customer enter") => bash("cp \"$NEW\"/* ."),
        _ if request.shown.contains("Move the stock") => Reply::end_turn().after(never),
        _ if request.opens_turn() => bash(&format!(
            "echo {} > {}.txt",
            if request.conversation.contains("euro") { "broken" } else { "ok" },
            task()
        )),
        _ => Reply::complete(&task(), "`Cart.total` takes a code, and the codes are in `coupons.py`."),
    }
}

#[test]
fn every_crowded_page_is_accessible_and_fits() {
    let never = Gate::default();
    let model = Model::start({
        let never = never.clone();
        move |request| script(request, &never)
    });
    let shop = Shop::without_crew(Fixture::new().on_model(&model));
    write_file(&shop.file("cart.py"), CART);
    write_file(&shop.path("new/coupons.py"), COUPONS);
    write_file(&shop.path("new/uv.lock"), "version = 1\n");
    let edited = CART
        .replace("field\n", "field\n\nfrom coupons import discount\n")
        .replace("total(self)", "total(self, code: str = \"\")");
    write_file(
        &shop.path("new/cart.py"),
        edited.replace(
            "return sum(self.prices.values())",
            "cents = sum(self.prices.values())\n        return cents - discount(code, cents)",
        ),
    );
    shop.git("echo '! grep -l broken *.txt && python3 -B -c \"import cart\"' > check.sh; git add .; git commit -qm 'Add a cart'");
    shop.apply(&format!(
        "name = 'shop'\nspecs = true\n[limits]\ndaily_cap_usd = 1\n[sandbox]\nenabled = false\n[workspace]\nenv.NEW = '{}'\n\
         [changes]\ncheck = 'sh check.sh'\nreviewer = 'reviewer'\nrounds = 0\n\
         [bots.builder]\nrole = 'Writes the code and its tests'\nallow = ['Bash']\n[bots.reviewer]\nrole = 'Reviews each change'\n\
         [bots.ops]\nrole = 'Looks after the servers'\n",
        shop.path("new").display()
    ));
    let merged = shop.add("Show the delivery date on the receipt", &[]);
    let coupons = shop.add("Coupon codes at the checkout\n\nLet a customer enter one code, in any letter case.", &[]);
    let stuck = shop.add("Show prices in euros", &[]);
    shop.reaches(&merged, "needs_owner");
    shop.ok(&["change", "approve", &merged]);
    for (id, state) in [(&merged, "merged"), (&coupons, "needs_owner"), (&stuck, "stuck")] {
        shop.reaches(id, state);
    }
    let slow = shop.add("Move the stock count into a table of its own", &[]);
    write_file(
        &shop.path("list.md"),
        format!("- Warn when stock is low\n- Import the catalogue\n- {}\n", "Unbroken".repeat(12)),
    );
    shop.ok(&["change", "add", "--from", "list.md", "--after", &slow]);
    shop.ask("ops", "Run: ssh deploy@shop.example 'systemctl restart shop && journalctl -u shop --since -5min'", &[]);
    import(&shop, &[("checkout.md", SPEC), ("prices.md", "# Prices\n\nWhole cents. See [[checkout]].\n")]);
    let [mut lead, mut tester] = ["lead", "tester"].map(|name| shop.shim(&shop.add_external_to("shop", name)));
    let proposal = propose(
        &mut lead,
        "checkout.md",
        &SPEC.replace("3. Send", "3. Apply any coupon\n4. Send"),
        "Add coupons to the steps",
        None,
    );
    shop.ok(&["spec", "comment", &proposal, "Should this come before the payment?"]);
    let task = shop.ask("lead", "Get the spring sale ready", &[]);
    lead.mail();
    tester.complete(
        &lead.task("tester", "Try the checkout on a phone"),
        "It works, apart from:\n\n- a cut-off **Pay** button\n- slow pictures",
    );
    lead.task("owner", "Should the sale start on Friday, or on Saturday?");
    shop.await_state("ops", "waiting_for_approval");

    let change = format!("/changes/{coupons}");
    let details = [
        ("review", change.clone()),
        ("split", format!("{change}?split=true")),
        ("stuck", format!("/changes/{stuck}")),
        ("building", format!("/changes/{slow}")),
        ("checks", format!("/changes/{stuck}/checks")),
        ("activity", format!("{change}/activity")),
        ("bot", "/bots/shop/ops".into()),
        ("task", format!("/tasks/{task}")),
        ("spec", "/specs/shop/checkout.md".into()),
        ("history", "/specs/shop/checkout.md?history=true".into()),
        ("proposal", format!("/proposals/{proposal}")),
        ("rendered", format!("/proposals/{proposal}?rendered=true")),
        ("sessions", "/sessions".into()),
    ];
    let tab = Browser::start().signed_in(&shop, Screen { height: 1000, ..DESK });
    tab.requests();
    tab.open(&change)
        .click("[data-file='cart.py'] button[value=n17]")
        .type_text("What if the cart is empty?")
        .evaluate("scrollTo(0, 0)");
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        tab.screenshot(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/review.png"), false);
    }
    let session = session_of(&tab);
    assert_says(&raw(&tab.url, "GET /", &[&session, "Accept-Encoding: gzip"]), &["content-encoding: gzip"]);
    let sent = tab.evaluate("performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)");
    assert!((10_000..100_000).contains(&sent.as_u64().unwrap()), "the first load is {sent} bytes");
    drop(tab);
    tour(&shop, "crowded", &[lists(), details.into()].concat());
}
