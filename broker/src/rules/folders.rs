//! Which folders a bot may work in. All paths here are real ones, with links resolved.

use std::path::Path;

use crate::error::{Result, refuse};

pub fn check(dir: &Path, private: &Path, owners_home: Option<&Path>) -> Result<()> {
    let shown = dir.display();
    if owners_home.is_some_and(|home| home.starts_with(dir)) {
        refuse!(
            "{shown} is or holds your home folder, so a bot there could read and edit your keys and settings. \
             Give it a project's folder."
        );
    }
    if private.starts_with(dir) || dir.starts_with(private) {
        refuse!("{shown} overlaps the broker's private folder {}. Choose another.", private.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_and_the_private_folder_are_out_of_bounds() {
        let allowed = |dir| check(Path::new(dir), Path::new("/d/c/private"), Some(Path::new("/home/o"))).is_ok();
        assert!(["/home/o/project", "/d/c/work/a", "/d/c/private-notes"].into_iter().all(allowed));
        assert!(!["/", "/home", "/home/o", "/d", "/d/c/private", "/d/c/private/x"].into_iter().any(allowed));
    }
}
