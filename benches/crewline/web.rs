//! Each page of the web page in Chromium, on a new home and on one with a long history; a long diff; and an idle page.

use std::time::Duration;

use serde_json::json;

use crate::bench::Bench;
use crate::common::report::{self, figure, grouped, verdict};
use crate::common::{body, disk, history, percentile, proc};
use crate::support::shop::{REVIEWED, Shop};
use crate::support::{Browser, CREW, DESK, Fixture, Tab, ids, items_of, text_of, write_file};

/// The most that history may multiply a page's time by.
const GOAL: f64 = 1.5;

/// For a page that is open: goes to a path as a click does, and gives the milliseconds until it is drawn, with its diff.
const SHOW: &str = "async (path) => {
    const [{ go }, started] = [await import('/assets/view.js'), performance.now()];
    if (await go(path)) throw new Error(document.body.innerText);
    while (document.querySelector('.loading')) await new Promise((resolve) => setTimeout(resolve));
    document.body.offsetHeight;
    return performance.now() - started;
}";
/// The milliseconds until the broker's reply for a path has come.
const FETCH: &str = "async (path) => {
    const started = performance.now();
    await (await fetch(path, { headers: { 'Crewline-Session': localStorage.session } })).text();
    return performance.now() - started;
}";

/// Both homes hold the same live work, so that each page shows as much.
struct Home {
    tab: Tab,
    shop: Shop,
    pages: Vec<(&'static str, String)>,
}

impl Home {
    fn new(browser: &Browser, messages: usize) -> Self {
        let shop = Shop::without_crew(Fixture::under(disk()));
        shop.apply(
            &shop.crew_file(&[REVIEWED], "", "").replace("name = 'shop'", &format!("name = '{CREW}'\nspecs = true")),
        );
        shop.ok(&["crew", "set", CREW, "--sends-per-minute", "0", "--note-budget", "0"]);
        let tokens: Vec<String> = (0..18).map(|n| shop.add_external(&format!("bot{n}"))).collect();
        let merged = shop.add_file("first");
        shop.reaches(&merged, "needs_owner");
        shop.ok(&["change", "approve", &merged]);
        shop.reaches(&merged, "merged");
        if messages > 0 {
            shop.stop_broker();
            history::add(&shop, messages);
            history::add_changes(&shop, messages / 100);
        }
        let change = shop.add("Add code\nDO: seq 1 200 | sed 's/.*/let a& = &;/' > code.rs", &[]);
        shop.reaches(&change, "needs_owner");
        shop.ok(&["crew", "pause"]);
        write_file(&shop.path("list.md"), (0..110).map(|n| format!("- Item {n}\n")).collect::<String>());
        let added = items_of(&shop.json(&["change", "add", "--from", "list.md"]));
        let dropped: Vec<String> = added[..100].iter().map(|change| text_of(&change["id"])).collect();
        shop.ok(&["change", "drop"].into_iter().chain(dropped.iter().map(String::as_str)).collect::<Vec<_>>());

        let mut bot = shop.shim(&tokens[0]);
        let task = (0..55).map(|n| bot.task("bot1", &format!("{} needle {n}", body(190)))).last().unwrap();
        bot.task("owner", &body(200));
        write_file(&shop.path("specs/plan.md"), format!("## Part\n\n{}\n\n", body(500)).repeat(20));
        shop.ok(&["spec", "import", "specs"]);
        let proposed = bot.ok("spec_propose", json!({"path": "new.md", "content": body(2000), "summary": "New"}));
        let sql =
            "INSERT INTO spend SELECT unixepoch() * 1000, t.crew, r.id, t.id, 1, 1, 1, 1, 0.01, 0 FROM runs r, tasks t
                   WHERE standing AND t.message = (SELECT max(message) FROM tasks WHERE change NOT NULL)";
        shop.sqlite().execute(sql, []).unwrap();
        shop.ok(&["log", "--search", "needle"]);

        let pages = [
            ("Board", "/".to_owned()),
            ("Changes that are done", "/changes".into()),
            ("New change", "/changes/new".into()),
            ("A change, 200 lines", format!("/changes/{change}")),
            ("Its checks", format!("/changes/{change}/checks")),
            ("Its activity", format!("/changes/{change}/activity")),
            ("Inbox", "/inbox".into()),
            ("Bots", "/crew".into()),
            ("A bot", "/bots/real-test/builder".into()),
            ("Tasks", "/tasks".into()),
            ("A task", format!("/tasks/{task}")),
            ("Mail", "/mail".into()),
            ("Mail, a search", "/mail?q=needle".into()),
            ("Spend, 14 days", "/spend".into()),
            ("Specs", "/specs".into()),
            ("A spec", "/specs/real-test/plan.md".into()),
            ("Its history", "/specs/real-test/plan.md?history=true".into()),
            ("A proposal", format!("/proposals/{}", ids(&proposed, "prp_").next().unwrap())),
            ("Sessions", "/sessions".into()),
        ];
        Self { tab: browser.signed_in(&shop, DESK), shop, pages: pages.into() }
    }

    fn time(&self, script: &str, path: &str) -> f64 {
        self.tab.evaluate(&format!("({script})({path:?})")).as_f64().unwrap()
    }
}

pub fn run(bench: &Bench) {
    let (browser, messages) = (Browser::start(), bench.samples(1_000_000));
    let homes = [0, messages].map(|messages| Home::new(&browser, messages));
    println!("  The old home has {} messages and {} changes.", grouped(messages), grouped(messages / 100));
    report::heading(&["p50, ms", "New home", "Old home", "Ratio", &format!("≤ {GOAL}×"), "Reply, new", "Reply, old"]);
    for (place, (label, _)) in homes[0].pages.iter().enumerate() {
        // The homes take turns, so that a change in the machine's load meets both.
        let medians = |script| {
            let sample = |_| homes.each_ref().map(|home| home.time(script, &home.pages[place].1));
            let samples: Vec<_> = (0..bench.samples(31)).map(sample).collect();
            [0, 1].map(|home| percentile(&samples.iter().map(|sample| sample[home]).collect::<Vec<_>>(), 50))
        };
        let ([new, old], replies) = (medians(SHOW), medians(FETCH).map(figure));
        let cells = [label.to_string(), figure(new), figure(old), figure(old / new), verdict(old / new <= GOAL)];
        report::row(&[&cells[..], &replies].concat());
    }
    println!();
    first_load(bench, &homes[0]);
    long_diff(bench, &homes[0]);
    idle(bench, &homes[1]);
}

fn first_load(bench: &Bench, Home { tab, .. }: &Home) {
    let sizes = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)";
    let drawn = "performance.getEntriesByType('resource').find((entry) => entry.name === location.href).responseEnd";
    let (bytes, millis) = (tab.open("/").evaluate(sizes).as_f64().unwrap(), tab.evaluate(drawn).as_f64().unwrap());
    bench.row("first load of the board", &format!("{:.1} KB with headers, {millis:.0} ms", bytes / 1000.0));
}

fn long_diff(bench: &Bench, home: &Home) {
    let (Home { tab, shop, .. }, lines) = (home, bench.samples(20_000));
    let code = r#"let total_& = items.iter().map(|item| item.price * &).sum::<u64>(); // "row" &"#;
    shop.ok(&["crew", "resume"]);
    let change = shop.add(
        &format!("Long\nDO: for n in $(seq 20); do seq {} | sed 's%.*%{code}%' > part$n.rs; done", lines / 20),
        &[],
    );
    shop.reaches(&change, "needs_owner");
    shop.ok(&["crew", "pause"]);
    for (view, query) in [("unified", ""), ("side by side", "?split=true")] {
        let first = home.time(SHOW, &format!("/changes/{change}{query}"));
        let rest = "async () => {
            const frame = () => new Promise(requestAnimationFrame);
            let started = performance.now();
            while (document.querySelector('[data-part]')) await frame();
            const [rest, jumps] = [performance.now() - started, []];
            for (let step = 1; step <= 20; step++) {
                started = performance.now();
                scrollTo(0, (document.body.scrollHeight * step) / 20);
                await frame(); await frame();
                jumps.push(performance.now() - started);
            }
            started = performance.now();
            [...document.querySelectorAll('.row button')].at(-1).click();
            await frame();
            return [rest, Math.max(...jumps), performance.now() - started];
        }";
        let [rest, jump, comment] = serde_json::from_value::<[f64; 3]>(tab.evaluate(&format!("({rest})()"))).unwrap();
        let figures = format!(
            "first screen {first:.0} ms, all {:.0} ms, worst of 20 jumps {jump:.0} ms, a comment opens in {comment:.0} ms",
            first + rest
        );
        bench.row(&format!("a diff of {} lines, {view}", grouped(lines)), &figures);
    }
    bench.row("the broker's memory after that", &format!("{:.1} MiB", proc::mebibytes(shop.broker_pid(), "Rss:")));
}

fn idle(bench: &Bench, Home { tab, shop, .. }: &Home) {
    let (broker, span) = (shop.broker_pid(), Duration::from_secs(if bench.quick { 1 } else { 30 }));
    tab.open("/");
    // Spare threads and connections end first.
    std::thread::sleep(span);
    let before = proc::wake_ups(broker);
    std::thread::sleep(span);
    bench.row(
        "wake-ups of the broker under an idle page",
        &format!("{} in {} s", proc::wake_ups(broker) - before, span.as_secs()),
    );
}
