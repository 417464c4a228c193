//! A diff as a page shows it. A long one comes in parts, so that its first screen never waits for the rest.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};

use askama::Template;

use super::patch::{self, File, Hunk, Line, Patches};
use super::syntax::{self, Colours};
use crate::api::web::html;
use crate::error::Result;

/// The browser lays out only the blocks that are near the screen.
const ROWS_A_BLOCK: usize = 200;
const ROWS_AT_FIRST: usize = 1000;
const ROWS_A_PART: usize = 4000;
/// The parts of a longer diff are fetched only as they are scrolled to.
const ROWS_FETCHED_AHEAD: usize = 50_000;
const FILES: usize = 3000;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub side_by_side: bool,
    /// Removed lines are those of a commit, and so can be commented on.
    pub has_old_commit: bool,
    /// 0 is the list of files with the first lines. Any other has only its blocks of lines.
    pub part: usize,
}

#[derive(Template)]
#[template(path = "diff.html")]
pub struct Diff {
    options: Options,
    remarks: String,
    files: Vec<ShownFile>,
    files_left_out: usize,
    added: usize,
    removed: usize,
}

struct ShownFile {
    path: String,
    old_path: String,
    labels: Vec<&'static str>,
    is_generated: bool,
    added: usize,
    removed: usize,
    /// Differs when its lines do, so that a file which was marked as viewed then no longer is.
    digest: u64,
    blocks: Vec<Block>,
}

impl ShownFile {
    fn folder_and_name(&self) -> (&str, &str) {
        self.path.rsplit_once('/').unwrap_or(("", &self.path))
    }
}

/// A name must not pass for another by white space that a page would not show.
fn spelled_out(path: &str) -> String {
    let name = path.trim_end_matches(' ');
    name.replace('\n', "\\n").replace('\t', "\\t") + &"␠".repeat(path.len() - name.len())
}

struct Block {
    id: usize,
    part: usize,
    is_fetched_ahead: bool,
    row_count: usize,
    /// Empty if it belongs to another part.
    rows: Vec<Row>,
}

enum Row {
    Heading(String),
    Unified(Cell),
    SideBySide(Option<Cell>, Option<Cell>),
}

#[derive(Clone)]
struct Cell {
    old: Option<usize>,
    new: Option<usize>,
    html: String,
    /// Empty for a plain line break.
    ending: &'static str,
}

impl Cell {
    fn class(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "same",
        }
    }
}

/// A row before it is drawn: a hunk, and the places in it of the lines on the left and on the right.
#[derive(Clone, Copy)]
struct Place {
    hunk: usize,
    /// Neither, for the hunk's heading.
    lines: [Option<usize>; 2],
    /// The line that each replaces, or is replaced by.
    partners: [Option<usize>; 2],
}

/// Deals blocks out to parts. Folded files have parts of their own, which are fetched only if one is opened.
#[derive(Default)]
struct Parts {
    last: usize,
    /// For open and for folded files: the part that is being filled, and the rows that it has room for.
    filling: [(usize, usize); 2],
}

impl Parts {
    fn take(&mut self, rows: usize, is_folded: bool) -> usize {
        let (part, room) = &mut self.filling[usize::from(is_folded)];
        if *room == 0 {
            self.last += 1;
            (*part, *room) = (self.last, ROWS_A_PART);
        }
        *room = room.saturating_sub(rows);
        *part
    }
}

impl Diff {
    pub fn of(diff: &[u8], options: Options) -> Result<Self> {
        let patches = Patches::parse(diff)?;
        let (remarks, parsed) = (patches.remarks.clone(), patches.files());
        let (mut parts, mut colours) = (Parts { last: 0, filling: [(0, ROWS_AT_FIRST), (0, 0)] }, Colours::default());
        let (mut files, mut blocks_before, mut rows_before) = (Vec::new(), 0, 0);
        // A binary file has no lines that could differ, but the diff names its content.
        let of_all = BuildHasherDefault::<DefaultHasher>::default().hash_one(diff);
        for file in parsed.iter().take(FILES) {
            let (is_generated, mut blocks) = (file.is_generated(), Vec::new());
            for places in places(file, options.side_by_side).chunks(ROWS_A_BLOCK) {
                let part = parts.take(places.len(), is_generated);
                (blocks_before, rows_before) =
                    (blocks_before + 1, rows_before + if is_generated { 0 } else { places.len() });
                let hunks = places.chunk_by(|one, next| one.hunk == next.hunk).filter(|_| part == options.part);
                blocks.push(Block {
                    id: blocks_before,
                    part,
                    is_fetched_ahead: !is_generated && rows_before <= ROWS_FETCHED_AHEAD,
                    row_count: places.len(),
                    rows: hunks.flat_map(|places| rows(file, places, options, &mut colours)).collect(),
                });
            }
            let mut digest = DefaultHasher::new();
            (&file.path, &file.labels, file.hunks.is_empty().then_some(of_all)).hash(&mut digest);
            file.lines().for_each(|line| (line.old.is_some(), line.new.is_some(), line.bytes).hash(&mut digest));
            files.push(ShownFile {
                path: file.path.clone(),
                old_path: file.old_path.clone(),
                labels: file.labels.clone(),
                is_generated,
                added: file.lines().filter(|line| line.old.is_none()).count(),
                removed: file.lines().filter(|line| line.new.is_none()).count(),
                digest: digest.finish(),
                blocks,
            });
        }
        let (added, removed) = (files.iter().map(|file| file.added).sum(), files.iter().map(|file| file.removed).sum());
        Ok(Self { options, remarks, files, files_left_out: parsed.len().saturating_sub(FILES), added, removed })
    }
}

/// The numbers of the lines that differ in one file.
#[derive(Default)]
pub struct ChangedLines {
    /// Each with the number of the new line that it stood before.
    pub removed: Vec<(usize, usize)>,
    pub added: Vec<usize>,
}

impl ChangedLines {
    pub fn of(diff: &str) -> Result<Self> {
        let (mut changed, mut next) = (Self::default(), 1);
        for line in Patches::parse(diff.as_bytes())?.files().iter().flat_map(File::lines) {
            match (line.old, line.new) {
                (Some(old), None) => changed.removed.push((old, next)),
                (None, Some(new)) => changed.added.push(new),
                _ => {}
            }
            next = line.new.map_or(next, |new| new + 1);
        }
        Ok(changed)
    }
}

fn places(file: &File, side_by_side: bool) -> Vec<Place> {
    let mut places = Vec::new();
    for (number, hunk) in file.hunks.iter().enumerate() {
        let partners = hunk.partners();
        let mut push = |lines: [Option<usize>; 2]| {
            places.push(Place { hunk: number, lines, partners: lines.map(|line| partners[line?]) });
        };
        push([None, None]);
        for (place, line) in hunk.lines.iter().enumerate() {
            match (line.old, line.new, partners[place].filter(|_| side_by_side)) {
                (Some(_), None, partner) => push([Some(place), partner]),
                (None, _, None) => push([None, Some(place)]),
                (None, _, Some(_)) => {}
                _ => push([Some(place); 2]),
            }
        }
    }
    places
}

fn text_of<'a>(line: &Line<'a>) -> (Cow<'a, str>, &'static str) {
    let (bytes, ending) = match line.bytes {
        [text @ .., b'\r', b'\n'] => (text, "crlf"),
        [text @ .., b'\n'] => (text, ""),
        text => (text, "unended"),
    };
    (String::from_utf8_lossy(bytes), ending)
}

/// Rows of one hunk. Each side is coloured by itself, as it reads in its own file.
fn rows(file: &File, places: &[Place], options: Options, colours: &mut Colours) -> Vec<Row> {
    let Hunk { heading, lines } = &file.hunks[places[0].hunk];
    let mut sides = [0, 1].map(|side| {
        let on_side = places.iter().filter_map(|place| Some((&lines[place.lines[side]?], place.partners[side])));
        let texts: Vec<_> = on_side.clone().map(|(line, _)| text_of(line)).collect();
        let spans = colours.of(&file.path, &texts.iter().map(|(text, _)| &**text).collect::<Vec<_>>());
        let mut cells = Vec::new();
        for ((line, partner), ((text, ending), spans)) in on_side.zip(texts.iter().zip(&spans)) {
            let marked = partner.map_or(0..0, |partner| patch::difference(text, &text_of(&lines[partner]).0));
            cells.push(Cell { old: line.old, new: line.new, html: syntax::line(text, spans, marked), ending });
        }
        cells.into_iter()
    });
    let row = |place: &Place| match [0, 1].map(|side| place.lines[side].and_then(|_| sides[side].next())) {
        [None, None] => Row::Heading(heading.clone()),
        [left, right] if options.side_by_side => Row::SideBySide(left, right),
        [_, Some(cell)] | [Some(cell), None] => Row::Unified(cell),
    };
    places.iter().map(row).collect()
}
