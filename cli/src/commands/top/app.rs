//! The state of the screen, and what each key does to it.

use std::rc::Rc;

use crewline_shared::protocol::Failure;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use jiff::tz::TimeZone;

use super::actions::{self, Action, Deed, Outcome};
use super::detail::Detail;
use super::feed::{News, Snapshot};
use super::rows::{Item, Key};

pub struct App {
    pub snapshot: Rc<Snapshot>,
    pub zone: TimeZone,
    pub colour: bool,
    /// Why the snapshot may be out of date.
    pub problem: Option<String>,
    /// Only a key changes this. When its item has gone, nothing is selected.
    pub selected: Option<Key>,
    /// Where the selection last was, for the arrow keys to go on from.
    place: usize,
    pub detail: Option<Detail>,
    /// An action whose text or consent is being typed.
    pub prompt: Option<Action>,
    /// How the last action ended. The next key clears it.
    pub remark: Option<Result<String, String>>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Stay,
    Do(Action),
    Quit,
}

impl App {
    pub fn new(snapshot: Snapshot, zone: TimeZone, colour: bool) -> Self {
        let snapshot = Rc::new(snapshot);
        Self {
            snapshot,
            zone,
            colour,
            problem: None,
            selected: None,
            place: 0,
            detail: None,
            prompt: None,
            remark: None,
        }
    }

    pub fn item(&self) -> Option<Item<'_>> {
        self.snapshot.find(self.selected.as_ref()?)
    }

    pub fn update(&mut self, news: News) {
        match news {
            Ok(snapshot) => (self.snapshot, self.problem) = (snapshot, None),
            Err(problem) => self.problem = Some(problem),
        }
        if self.item().is_none() && self.detail.take().is_some() {
            self.remark = Some(Ok("That is no longer on the list.".into()));
        }
    }

    /// Text that was refused is offered again, so that it need not be typed twice.
    pub fn conclude(&mut self, action: Action, outcome: Result<Outcome, Failure>) {
        match outcome {
            Ok(Outcome::Said(done)) => self.remark = Some(Ok(done)),
            Ok(Outcome::Review(review)) if self.item().and_then(actions::fetching).as_ref() == Some(&action.deed) => {
                self.detail = self.detail.take().map(|_| Detail { review: Some(review), ..Detail::default() });
            }
            Ok(Outcome::Review(_)) => {}
            Err(failure) => {
                self.remark = Some(Err(failure.to_string()));
                self.prompt = self.prompt.take().or(Some(action).filter(|action| !action.text.is_empty()));
            }
        }
    }

    pub fn handle(&mut self, event: Event) -> Step {
        match (event, &mut self.prompt) {
            (Event::Key(key), _) if key.kind != KeyEventKind::Release => return self.press(key),
            (Event::Paste(_), Some(Action { deed: Deed::Cancel(_) | Deed::DropChange(_), .. })) => {}
            (Event::Paste(text), Some(prompt)) => prompt.text += &text.replace("\r\n", "\n").replace('\r', "\n"),
            // Lines break elsewhere now, so the same place could lie past some that were never shown.
            (Event::Resize(..), _) => {
                self.detail.iter_mut().filter(|detail| !detail.read).for_each(|detail| detail.first_line = 0)
            }
            _ => {}
        }
        Step::Stay
    }

    fn press(&mut self, key: KeyEvent) -> Step {
        self.remark = None;
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            match (key.code, &mut self.prompt) {
                (KeyCode::Char('c'), None) => return Step::Quit,
                (KeyCode::Char('c'), Some(_)) => self.prompt = None,
                (KeyCode::Char('u'), Some(prompt)) => prompt.text.clear(),
                (KeyCode::Char('h'), Some(prompt)) => drop(prompt.text.pop()),
                _ => {}
            }
            return Step::Stay;
        }
        if let Some(prompt) = self.prompt.take() {
            return self.type_into(prompt, key.code);
        }
        match (key.code, &mut self.detail) {
            (KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q'), Some(_)) => self.detail = None,
            (KeyCode::Down | KeyCode::Char('j'), Some(detail)) => detail.first_line += 1,
            (KeyCode::Up | KeyCode::Char('k'), Some(detail)) => detail.first_line = detail.first_line.saturating_sub(1),
            (KeyCode::PageDown | KeyCode::Char(' '), Some(detail)) => detail.first_line += detail.page,
            (KeyCode::PageUp, Some(detail)) => detail.first_line = detail.first_line.saturating_sub(detail.page),
            (KeyCode::Char('q'), None) => return Step::Quit,
            (KeyCode::Esc, None) => self.selected = None,
            (KeyCode::Enter, None) => return self.open(),
            (KeyCode::Down | KeyCode::Char('j'), None) => self.step(1),
            (KeyCode::Up | KeyCode::Char('k'), None) => self.step(-1),
            (KeyCode::PageDown, None) => self.step(10),
            (KeyCode::PageUp, None) => self.step(-10),
            (KeyCode::Tab, None) => self.next_section(),
            (KeyCode::Char(letter), _) => return self.begin(letter),
            _ => {}
        }
        Step::Stay
    }

    fn type_into(&mut self, mut prompt: Action, key: KeyCode) -> Step {
        match (&prompt.deed, key) {
            (Deed::Cancel(_) | Deed::DropChange(_), KeyCode::Char('y' | 'Y')) => return self.go(prompt),
            (Deed::Cancel(_) | Deed::DropChange(_), _) | (_, KeyCode::Esc) => return Step::Stay,
            (deed, KeyCode::Enter) if !deed.needs_text() || !prompt.text.trim().is_empty() => {
                return self.go(prompt);
            }
            (_, KeyCode::Backspace) => drop(prompt.text.pop()),
            (_, KeyCode::Char(letter)) => prompt.text.push(letter),
            _ => {}
        }
        self.prompt = Some(prompt);
        Step::Stay
    }

    /// What the keys can do just now.
    pub fn offered(&self) -> Vec<(char, &'static str, Deed)> {
        match self.problem {
            Some(_) => vec![('s', "start the broker", Deed::StartBroker)],
            None => {
                let shown = self.detail.as_ref().and_then(|detail| detail.review.as_ref()?.commit());
                self.item().map(|item| actions::offered(item, shown)).unwrap_or_default()
            }
        }
    }

    fn begin(&mut self, letter: char) -> Step {
        let Some((.., deed)) = self.offered().into_iter().find(|(key, ..)| *key == letter) else { return Step::Stay };
        let action = Action { deed, text: String::new() };
        match (&action.deed, &self.detail) {
            (deed, None) if deed.needs_reading() => return self.open(),
            (deed, Some(Detail { read: false, .. })) if deed.needs_reading() => {
                self.remark = Some(Err("Read to the end first: Space shows the next page.".into()));
            }
            (deed, _) if deed.question().is_some() => self.prompt = Some(action),
            _ => return self.go(action),
        }
        Step::Stay
    }

    fn open(&mut self) -> Step {
        self.detail = self.item().map(|_| Detail::default());
        self.item()
            .and_then(actions::fetching)
            .map_or(Step::Stay, |deed| Step::Do(Action { deed, text: String::new() }))
    }

    fn go(&mut self, action: Action) -> Step {
        self.detail = None;
        Step::Do(action)
    }

    fn step(&mut self, by: isize) {
        let mut keys: Vec<_> =
            self.snapshot.sections().iter().flat_map(|section| &section.rows).map(|row| row.item.key()).collect();
        let Some(last) = keys.len().checked_sub(1) else { return };
        let current = keys.iter().position(|key| Some(key) == self.selected.as_ref());
        self.place = current.map_or(self.place, |current| current.saturating_add_signed(by)).min(last);
        self.selected = Some(keys.swap_remove(self.place));
    }

    fn next_section(&mut self) {
        let (mut firsts, mut place, mut next) = (Vec::new(), 0, 0);
        for section in self.snapshot.sections() {
            firsts.extend(section.rows.first().map(|row| (place, Some(row.item.key()))));
            place += section.rows.len();
            if section.rows.iter().any(|row| Some(row.item.key()) == self.selected) {
                next = firsts.len();
            }
        }
        if let Some(first) = firsts.get(next).or(firsts.first()) {
            (self.place, self.selected) = first.clone();
        }
    }
}
