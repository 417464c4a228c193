//! Which text a new one was made from. A whole text does not say, and a wrong guess would undo approved changes.

use git2::Oid;

use crate::error::Result;
use crate::model::MemberId;
use crate::service::queue::Work;
use crate::specs::{self, Merged, Repository};

impl Work<'_> {
    /// Of the versions that the member has been shown, the most like `text`, and the latest on a tie.
    /// The outer `None`: it was shown none. The inner: it was told that there is no such document.
    pub(super) fn likeliest_base(
        &self,
        repository: &Repository,
        member: MemberId,
        path: &str,
        text: &str,
    ) -> Result<Option<Option<Oid>>> {
        let mut best: Option<(usize, Option<Oid>)> = None;
        for known in self.db.known_versions(member, path)? {
            let distance = specs::distance(&repository.text_or_empty(known)?, text)?;
            if best.is_none_or(|(least, _)| distance < least) {
                best = Some((distance, known));
            }
        }
        Ok(best.map(|(_, base)| base))
    }
}

/// Carries over to `current` what `text` changes in `base`.
pub fn rebase(repository: &Repository, base: Option<Oid>, current: Option<Oid>, text: &str) -> Result<Merged> {
    specs::merge(&repository.text_or_empty(base)?, &repository.text_or_empty(current)?, text)
}
