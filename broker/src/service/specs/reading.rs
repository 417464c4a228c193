//! The one way to approved text. The tools and the command line both come through `approved`.

use std::sync::Arc;

use crewline_shared::protocol::{SpecHit, SpecHits, SpecList, SpecText};

use super::check_enabled;
use crate::error::{Result, refuse};
use crate::model::{Crew, Filter};
use crate::rules::address::nearest_first;
use crate::rules::text::{preview, quoted};
use crate::service::queue::Work;
use crate::specs::{Document, Snapshot, documents};

const HITS: usize = 20;
const QUERY_WORDS: usize = 20;

impl Work<'_> {
    /// `rev` is looked up in the database's approved history and never given to git, so no ref,
    /// abbreviation, expression or proposal's commit can resolve.
    pub(super) fn approved(&self, crew: &Crew, rev: Option<&str>) -> Result<Arc<Snapshot>> {
        check_enabled(crew)?;
        let head = self.db.spec_head(crew.id)?;
        let commit = match rev {
            None => head,
            Some(rev) => match self.db.approved_commit(crew.id, &rev.trim().to_ascii_lowercase())? {
                None => refuse!(
                    "{} is not an approved revision. Leave out rev for the latest, or give the full id of an approved commit.",
                    quoted(rev)
                ),
                approved => approved,
            },
        };
        commit.map_or(Ok(Arc::default()), |commit| self.library.snapshot(crew.id, commit, Some(commit) == head))
    }

    pub(super) fn list_specs(&self, crew: &Crew, rev: Option<&str>) -> Result<SpecList> {
        let specs = self.approved(crew, rev)?;
        let documents = specs.documents.iter().map(|(path, document)| specs.entry(path, document)).collect();
        Ok(SpecList { commit: specs.commit.map(|commit| commit.to_string()), documents })
    }

    pub(super) fn read_spec(&self, crew: &Crew, specs: &Snapshot, path: &str) -> Result<SpecText> {
        let path = documents::check_path(path)?;
        let document = document(specs, &path)?;
        let content = self.library.open(crew.id)?.text(document.blob)?;
        let commit = specs.commit.map(|commit| commit.to_string()).unwrap_or_default();
        Ok(SpecText { commit, entry: specs.entry(&path, document), content })
    }

    pub(super) fn search_specs(&self, crew: &Crew, query: &str, paths: Option<Vec<String>>) -> Result<SpecHits> {
        let specs = self.approved(crew, None)?;
        let words = query.split_whitespace().map(|word| documents::folded(word.trim_matches('"')));
        let words: Vec<String> = words.filter(|word| !word.is_empty()).take(QUERY_WORDS + 1).collect();
        if !(1..=QUERY_WORDS).contains(&words.len()) {
            refuse!("A query is 1 to {QUERY_WORDS} words, all of which a spec must hold.");
        }
        let scope = paths.as_deref().map(documents::patterns).transpose()?;
        if let (Some(scope), Some([first, ..])) = (&scope, paths.as_deref())
            && !specs.documents.keys().any(|path| scope.is_match(path))
        {
            refuse!("No approved spec is under {}. List the specs to see their paths.", quoted(first));
        }
        let scope = scope.map_or(Filter::Everything, Filter::Only);
        let found = specs.search(&words, &scope);
        let mut hits = Vec::new();
        if !found.is_empty() {
            let repository = self.library.open(crew.id)?;
            for &(path, document) in found.iter().take(HITS) {
                hits.push(hit(path, &repository.text(document.blob)?, &words));
            }
        }
        Ok(SpecHits { total: found.len(), hits })
    }
}

pub fn document<'a>(specs: &'a Snapshot, path: &str) -> Result<&'a Document> {
    match specs.documents.get(path) {
        Some(document) => Ok(document),
        None => {
            let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_lowercase();
            let alike = specs.documents.keys().filter(|other| strsim::jaro(&name(other), &name(path)) > 0.85).take(100);
            let nearest = nearest_first(path, alike.cloned().collect()).into_iter().next();
            let hint = nearest
                .map_or("List the specs to see what there is.".into(), |nearest| format!("Did you mean {nearest}?"));
            refuse!("There is no approved spec {}. {hint}", quoted(path))
        }
    }
}

/// The first line with the most of the words, from shortly before the first of them.
fn hit(path: &str, text: &str, words: &[String]) -> SpecHit {
    let places = |line: &str| {
        let small = documents::folded(line);
        words.iter().filter_map(|word| small.find(word.as_str())).collect::<Vec<_>>()
    };
    let (number, line) =
        text.lines().enumerate().min_by_key(|(_, line)| words.len() - places(line).len()).unwrap_or_default();
    let from = places(line).into_iter().min().filter(|&at| at > 100).map_or(0, |at| line.floor_char_boundary(at - 40));
    SpecHit { path: path.into(), line: number + 1, text: preview(&line[from..], 200) }
}
