//! Specs inside a backup: each crew's repository travels as one row of the copied database.

use std::path::Path;

use rusqlite::Connection;

use super::Read;
use super::columns::{Columns, typed};
use crate::error::Result;
use crate::model::CrewId;
use crate::specs::archive;

/// Every object that a crew's rows name.
const OBJECTS: &str = "SELECT id FROM spec_commits WHERE crew = ?1
    UNION SELECT tip FROM spec_proposals WHERE crew = ?1 UNION SELECT authored FROM spec_proposals WHERE crew = ?1
    UNION SELECT seen FROM spec_proposals WHERE crew = ?1 AND seen NOT NULL
    UNION SELECT t.tip FROM spec_threads t JOIN spec_proposals p ON p.id = proposal WHERE crew = ?1
    UNION SELECT blob FROM spec_reads JOIN members m ON m.id = member WHERE crew = ?1 AND blob NOT NULL";

/// Adds the repositories in `folder` to a copy of the database, unless it carries its own already.
pub fn pack_specs(copy: &Path, folder: &Path) -> Result<()> {
    let mut copy = Connection::open(copy)?;
    if copy.table_exists(None, "spec_packs")? {
        return Ok(());
    }
    let copy = copy.transaction()?;
    let crews = "SELECT crew FROM spec_commits UNION SELECT crew FROM spec_proposals";
    let crews: Vec<CrewId> = copy.prepare(crews)?.query_map([], typed)?.collect::<Read<_>>()?;
    for crew in crews {
        let objects: Vec<_> = copy.prepare(OBJECTS)?.query_map([crew.0], typed)?.collect::<Read<_>>()?;
        copy.execute(
            "CREATE TABLE IF NOT EXISTS spec_packs (crew INTEGER PRIMARY KEY, pack BLOB NOT NULL) STRICT",
            [],
        )?;
        copy.execute("INSERT INTO spec_packs VALUES (?, ?)", (crew.0, archive::pack(folder, crew, &objects)?))?;
    }
    Ok(copy.commit()?)
}

/// Moves the repositories that a copy carries out of it, into `folder`.
pub fn unpack_specs(copy: &Path, folder: &Path) -> Result<()> {
    let copy = Connection::open(copy)?;
    std::fs::create_dir_all(folder)?;
    if copy.table_exists(None, "spec_packs")? {
        let mut packs = copy.prepare("SELECT crew, pack FROM spec_packs")?;
        let mut packs = packs.query([])?;
        while let Some(row) = packs.next()? {
            let mut next = Columns::of(row);
            archive::unpack(folder, next.typed()?, &next.plain::<Vec<u8>>()?)?;
        }
    }
    Ok(copy.execute_batch("DROP TABLE IF EXISTS spec_packs")?)
}
