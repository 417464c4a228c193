//! What the review of a change and that of a proposal share.

use serde::Deserialize;

/// How the owner wants a diff shown. It is part of the page's URL.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct View {
    pub split: bool,
    /// Only what has changed since the last review.
    pub since: bool,
    pub whole: bool,
    pub rendered: bool,
}

impl View {
    pub fn query(self) -> String {
        let flags = [("split", self.split), ("since", self.since), ("whole", self.whole), ("rendered", self.rendered)];
        flags
            .map(|(name, is_on)| if is_on { format!("{name}=true&") } else { String::new() })
            .concat()
            .trim_end_matches('&')
            .into()
    }

    /// The query of this view with one flag set or cleared.
    pub fn with(mut self, flag: &str, is_on: bool) -> String {
        match flag {
            "split" => (self.split, self.rendered) = (is_on, false),
            "since" => self.since = is_on,
            "whole" => self.whole = is_on,
            _ => (self.split, self.rendered) = (false, is_on),
        }
        self.query()
    }
}

/// One comment of a review. The script sends them one by one.
#[derive(Deserialize)]
pub struct Comment {
    pub text: String,
    /// The one whose lines are meant.
    pub commit: Option<String>,
    /// The revision that was on screen.
    pub shown_base: Option<String>,
    pub shown_commit: Option<String>,
    pub file: Option<String>,
    pub first: Option<usize>,
    pub last: Option<usize>,
    #[serde(default)]
    pub more_follow: bool,
}

/// The line that a comment is shown beneath, or 0 for none.
pub fn last_line(first: &Option<usize>, quote: &str) -> usize {
    first.map_or(0, |first| first + quote.lines().count().max(1) - 1)
}
