//! Real Chromium, driven through Playwright. Selectors are Playwright's.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::lines::JsonLines;
use super::{Fixture, PATIENCE, excerpt, items_of, npm, system, text_of, within};

const MANIFEST: &str = include_str!("../../browser/package.json");
const LOCK: &str = include_str!("../../browser/package-lock.json");
const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../browser/driver.mjs");

static PACKAGES: LazyLock<Result<PathBuf, String>> =
    LazyLock::new(|| npm::install("browser", MANIFEST, LOCK, "node_modules/playwright-core/package.json"));

#[derive(Clone, Copy, PartialEq)]
pub struct Screen {
    pub name: &'static str,
    pub width: u32,
    pub height: u32,
}

pub const DESK: Screen = Screen { name: "desk", width: 1280, height: 800 };
pub const PHONE: Screen = Screen { name: "phone", width: 390, height: 844 };

#[derive(Clone)]
pub struct Browser(Rc<RefCell<Driver>>);

struct Driver {
    node: Child,
    replies: JsonLines<ChildStdout>,
    _home: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (packages, home) =
            (PACKAGES.as_ref().unwrap_or_else(|advice| panic!("{advice}")), tempfile::tempdir().unwrap());
        let mut command = Command::new(system("node"));
        command.arg(DRIVER).arg(packages).arg(system("chromium"));
        command.env_clear().env("HOME", home.path()).env("TMPDIR", home.path()).env("PATH", "/usr/bin:/bin");
        let mut node = command.env("LANG", "C.UTF-8").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = JsonLines::new(node.stdout.take().unwrap());
        Self(Rc::new(RefCell::new(Driver { node, replies, _home: home })))
    }

    /// A tab in a profile of its own, which shares no storage with the others.
    pub fn profile(&self, Screen { width, height, .. }: Screen) -> Tab {
        let is_phone = width < 700;
        let options = json!({"viewport": {"width": width, "height": height}, "isMobile": is_phone, "hasTouch": is_phone, "locale": "en-GB"});
        Tab {
            number: self.call(json!([null, "newProfile", options])).unwrap(),
            browser: self.clone(),
            url: String::new(),
        }
    }

    /// A new profile that has opened the link of `crewline web`.
    #[track_caller]
    pub fn signed_in(&self, fx: &Fixture, screen: Screen) -> Tab {
        let (mut tab, link) = (self.profile(screen), text_of(&fx.json(&["web"])["url"]));
        tab.url = link.split("/#").next().unwrap().into();
        tab.open(&link).sees("#top");
        tab
    }

    fn call(&self, call: Value) -> Result<Value, String> {
        let mut driver = self.0.borrow_mut();
        writeln!(driver.node.stdin.as_ref().unwrap(), "{call}").map_err(|error| error.to_string())?;
        let reply = driver.replies.read().ok_or("the browser's driver has ended")?;
        reply.get("error").map_or(Ok(reply["value"].clone()), |error| Err(text_of(error)))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.node.stdin.take());
        let _ = self.node.wait();
    }
}

/// When it is dropped, it fails the test if a script threw or the content policy had to block something.
pub struct Tab {
    browser: Browser,
    number: Value,
    /// What paths are relative to.
    pub url: String,
}

impl Tab {
    /// One of the calls of `driver.mjs`.
    #[track_caller]
    pub fn call(&self, name: &str, values: Value) -> Value {
        self.attempt(name, values).unwrap_or_else(|error| panic!("{error}"))
    }

    fn attempt(&self, name: &str, values: Value) -> Result<Value, String> {
        self.browser.call([self.number.clone(), name.into()].into_iter().chain(items_of(&values)).collect())
    }

    /// Another tab of the same profile.
    pub fn sibling(&self) -> Self {
        Self { number: self.call("newTab", json!([])), browser: self.browser.clone(), url: self.url.clone() }
    }

    /// Loads a URL or a path, and waits until it shows something.
    #[track_caller]
    pub fn open(&self, target: &str) -> &Self {
        let url = if target.starts_with('/') { format!("{}{target}", self.url) } else { target.into() };
        self.call("page", json!(["goto", url]));
        self.lacks(".loading")
    }

    #[track_caller]
    pub fn reload(&self) -> &Self {
        self.call("page", json!(["reload"]));
        self.lacks(".loading")
    }

    #[track_caller]
    pub fn click(&self, selector: &str) -> &Self {
        self.call("element", json!([selector, "click"]));
        self
    }

    /// Clicks the one button or link of this name, inside `around`.
    #[track_caller]
    pub fn choose(&self, around: &str, name: &str) -> &Self {
        self.click(&format!("{around} >> :is(button, a):text-is({name:?}):visible"))
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) -> &Self {
        self.call("element", json!([selector, "fill", text]));
        self
    }

    /// Keys as Playwright names them, with spaces between.
    #[track_caller]
    pub fn press(&self, keys: &str) -> &Self {
        keys.split(' ').for_each(|key| drop(self.call("keyboard", json!(["press", key]))));
        self
    }

    #[track_caller]
    pub fn type_text(&self, text: &str) -> &Self {
        self.call("keyboard", json!(["type", text]));
        self
    }

    /// Waits until something of this kind is visible.
    #[track_caller]
    pub fn sees(&self, selector: &str) -> &Self {
        self.call("element", json!([format!("{selector} >> visible=true >> nth=0"), "waitFor"]));
        self
    }

    /// Waits until there is nothing of this kind.
    #[track_caller]
    pub fn lacks(&self, selector: &str) -> &Self {
        self.call("element", json!([format!("{selector} >> nth=0"), "waitFor", {"state": "detached"}]));
        self
    }

    /// Waits until these elements show this text.
    #[track_caller]
    pub fn says(&self, selector: &str, text: &str) -> &Self {
        if within(PATIENCE, || self.text(selector).contains(text)).is_none() {
            panic!("{selector} never said {text:?}, but {:?}", excerpt(&self.text(selector)));
        }
        self
    }

    /// Of all visible elements of this kind, a line each, with white space as single spaces.
    pub fn text(&self, selector: &str) -> String {
        let texts = items_of(&self.call("element", json!([format!("{selector} >> visible=true"), "allTextContents"])));
        texts
            .iter()
            .map(|text| text_of(text).split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join("\n")
    }

    #[track_caller]
    pub fn value(&self, selector: &str) -> String {
        text_of(&self.call("element", json!([selector, "inputValue"])))
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.call("element", json!([selector, "count"])).as_u64().unwrap()
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("evaluate", json!([expression]))
    }

    /// The URLs that it has asked for since this was last called.
    pub fn requests(&self) -> Vec<String> {
        items_of(&self.call("requests", json!([]))).iter().map(text_of).collect()
    }

    /// `light` or `dark`, as the system's preference.
    pub fn prefer(&self, theme: &str) -> &Self {
        self.call("page", json!(["emulateMedia", {"colorScheme": theme}]));
        self
    }

    pub fn screenshot(&self, path: &Path, whole_page: bool) {
        self.call("page", json!(["screenshot", {"path": path, "fullPage": whole_page}]));
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let errors = self.attempt("errors", json!([])).unwrap_or_default();
        if std::thread::panicking() {
            let shown = self.attempt("evaluate", json!(["document.body.innerText"])).unwrap_or_default();
            eprintln!("--- the page ---\n{}\n{errors}", excerpt(shown.as_str().unwrap_or_default()));
        } else {
            assert_eq!(errors, json!([]));
        }
        let _ = self.attempt("page", json!(["close"]));
    }
}
