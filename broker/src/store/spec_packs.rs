//! Specs inside a backup: each crew's repository travels as one row of the copied database.

use std::path::Path;

use git2::Oid;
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

const FORGET: [&str; 5] = [
    "DELETE FROM spec_comments WHERE thread IN
     (SELECT t.id FROM spec_threads t JOIN spec_proposals p ON p.id = proposal WHERE crew = ?)",
    "DELETE FROM spec_threads WHERE proposal IN (SELECT id FROM spec_proposals WHERE crew = ?)",
    "DELETE FROM spec_proposals WHERE crew = ?",
    "DELETE FROM spec_commits WHERE crew = ?",
    "DELETE FROM spec_reads WHERE member IN (SELECT id FROM members WHERE crew = ?)",
];

/// Each crew that has specs, a name for them, and the objects that they need.
fn repositories(database: &Connection) -> Result<Vec<(CrewId, String, Vec<Oid>)>> {
    let sql =
        "SELECT id, name FROM crews WHERE id IN (SELECT crew FROM spec_commits UNION SELECT crew FROM spec_proposals)";
    let mut crews = database.prepare(sql)?;
    let crews = crews.query_map([], |row| {
        let (crew, name): (CrewId, String) = (typed(row)?, row.get(1)?);
        let objects = database.prepare(OBJECTS)?.query_map([crew.0], typed)?.collect::<Read<_>>()?;
        Ok((crew, format!("{name} (specs/{}.git)", crew.0), objects))
    })?;
    Ok(crews.collect::<Read<_>>()?)
}

/// Names the repositories in `folder` that lack something which the database needs.
pub fn damaged_specs(database: &Connection, folder: &Path) -> Result<Vec<String>> {
    let damaged =
        repositories(database)?.into_iter().filter(|(crew, _, objects)| archive::pack(folder, *crew, objects).is_err());
    Ok(damaged.map(|(_, name, _)| name).collect())
}

/// Adds the repositories in `folder` to a copy of the database, unless it carries its own already.
/// A damaged one must not cost all else its backup: the copy goes without, and it is named in the answer.
pub fn pack_specs(copy: &Path, folder: &Path) -> Result<Vec<String>> {
    let (mut copy, mut left_out) = (Connection::open(copy)?, Vec::new());
    if copy.table_exists(None, "spec_packs")? {
        return Ok(left_out);
    }
    let copy = copy.transaction()?;
    for (crew, name, objects) in repositories(&copy)? {
        let Ok(pack) = archive::pack(folder, crew, &objects) else {
            let shown = "UPDATE deliveries SET state = 'received' WHERE message IN (SELECT message FROM spec_proposals WHERE crew = ?)";
            [shown].iter().chain(&FORGET).try_for_each(|sql| copy.execute(sql, [crew.0]).map(drop))?;
            left_out.push(name);
            continue;
        };
        copy.execute(
            "CREATE TABLE IF NOT EXISTS spec_packs (crew INTEGER PRIMARY KEY, pack BLOB NOT NULL) STRICT",
            [],
        )?;
        copy.execute("INSERT INTO spec_packs VALUES (?, ?)", (crew.0, pack))?;
    }
    copy.commit()?;
    Ok(left_out)
}

/// Unpacks the repositories that a backup carries into `folder`.
pub fn unpack(backup: &Connection, folder: &Path) -> Result<()> {
    if !backup.table_exists(None, "spec_packs")? {
        return Ok(());
    }
    let mut packs = backup.prepare("SELECT crew, pack FROM spec_packs")?;
    let mut packs = packs.query([])?;
    while let Some(row) = packs.next()? {
        let mut next = Columns::of(row);
        archive::unpack(folder, next.typed()?, &next.plain::<Vec<u8>>()?)?;
    }
    Ok(())
}

/// Moves the repositories that a copy carries out of it, into `folder`.
pub fn unpack_specs(copy: &Path, folder: &Path) -> Result<()> {
    let copy = Connection::open(copy)?;
    std::fs::create_dir_all(folder)?;
    unpack(&copy, folder)?;
    Ok(copy.execute_batch("DROP TABLE IF EXISTS spec_packs")?)
}
