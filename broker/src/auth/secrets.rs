//! Tokens, the owner's key, and random ids.

use crewline_shared::ids::{Secret, TaskId};
use sha2::{Digest, Sha256};

/// 256 random bits.
pub fn fresh(prefix: &str) -> Secret {
    Secret::new(&format!("{prefix}{}", crate::text::hex(&random::<32>())))
}

pub fn hash(secret: &Secret) -> [u8; 32] {
    Sha256::digest(secret.expose()).into()
}

pub fn task_id() -> TaskId {
    TaskId(random_bits(TaskId::BITS))
}

pub fn random_bits(bits: u32) -> i64 {
    (u64::from_le_bytes(random()) >> (64 - bits)) as i64
}

/// Finds equal texts quickly; a match is still compared in full.
pub fn digest(text: &str) -> i64 {
    Sha256::digest(text).iter().take(7).fold(0, |digest, &byte| digest << 8 | i64::from(byte))
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
