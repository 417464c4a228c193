use std::path::PathBuf;

use anyhow::{Result, bail};
use crewline_shared::ids::{ProposalId, ThreadId};
use crewline_shared::protocol::{
    CommentOn, ProposalDiff, ProposalView, SpecHits, SpecList, SpecsMoved, ThreadView, request,
};
use crewline_shared::text::count;

use crate::context::Context;
use crate::output::{self, Screen};
use crate::{input, text};

/// Read a crew's specs, and review what its bots propose
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  crewline crew set web --specs && crewline spec import docs/")]
pub enum Command {
    /// List the approved specs
    #[command(alias = "ls", after_help = "Example:\n  crewline spec list")]
    List {
        /// The full id of an approved commit [default: the latest]
        #[arg(long)]
        rev: Option<String>,
    },
    /// Print an approved spec
    #[command(after_help = "Example:\n  crewline spec read api/auth.md")]
    Read {
        /// The spec's path
        path: String,
        /// The full id of an approved commit [default: the latest]
        #[arg(long)]
        rev: Option<String>,
    },
    /// Find the approved specs that hold every word
    #[command(after_help = "Example:\n  crewline spec search token expiry --under api")]
    Search {
        /// The words
        #[arg(required = true)]
        query: Vec<String>,
        /// Only this file or folder; may be repeated
        #[arg(long, value_name = "PATH")]
        under: Option<Vec<String>>,
    },
    /// Take in a folder's Markdown files as approved; other specs stay
    #[command(after_help = "Example:\n  crewline spec import docs/")]
    Import {
        /// The folder
        dir: PathBuf,
        /// Replace approved changes that the files lack, instead of merging with them
        #[arg(long)]
        force: bool,
    },
    /// Write the approved specs to a new folder
    #[command(after_help = "Example:\n  crewline spec export /tmp/specs")]
    Export {
        /// A folder that is new or empty
        dir: PathBuf,
    },
    /// Bring the approved specs into the repository, as a change
    ///
    /// No model writes it. It is checked and merged like any other change.
    #[command(after_help = "Example:\n  crewline spec publish docs api/auth.md")]
    Publish {
        /// The folder for them, from the repository's top
        dir: String,
        /// Only these specs [default: all]
        paths: Vec<String>,
    },
    /// Take a spec out of the approved set; its history stays
    #[command(alias = "rm", after_help = "Example:\n  crewline spec remove old.md")]
    Remove {
        /// The spec's path
        path: String,
    },
    /// List the proposals that are not settled
    #[command(after_help = "Example:\n  crewline spec proposals")]
    Proposals {
        /// The approved and the rejected too
        #[arg(long)]
        all: bool,
    },
    /// Show a proposal's latest revision and its threads
    #[command(after_help = "Example:\n  crewline spec diff prp_7k2m")]
    Diff(Target),
    /// Open a thread on a block of a proposal, or add to one; its author is woken
    ///
    /// With no place given, the thread is on the first block that the proposal changes.
    #[command(after_help = "Example:\n  crewline spec comment prp_7k2m --quote 'one hour' 'Make it 15 minutes'")]
    Comment {
        #[command(flatten)]
        target: Target,
        /// The comment; - reads it from stdin
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// The block around line N of the proposed text, or exactly the lines N-M
        #[arg(long, group = "place", value_name = "N[-M]", value_parser = lines)]
        line: Option<CommentOn>,
        /// The lines that hold this text
        #[arg(long, group = "place", allow_hyphen_values = true)]
        quote: Option<String>,
        /// Add to this thread, and open it again if it was resolved
        #[arg(long, group = "place")]
        thread: Option<ThreadId>,
    },
    /// Mark a thread as dealt with
    #[command(after_help = "Example:\n  crewline spec resolve thr_4c9xq2me")]
    Resolve {
        /// The thread's id
        thread: ThreadId,
    },
    /// Approve the revision that `spec diff` last showed you
    #[command(after_help = "Example:\n  crewline spec approve prp_7k2m")]
    Approve {
        #[command(flatten)]
        target: Target,
        /// Approve only if the latest revision has this full commit id
        #[arg(long)]
        commit: Option<String>,
    },
    /// Turn a proposal down
    #[command(after_help = "Example:\n  crewline spec reject prp_7k2m --reason 'Out of scope'")]
    Reject {
        #[command(flatten)]
        target: Target,
        /// Why, for its author
        #[arg(long)]
        reason: Option<String>,
    },
    /// Show or set the paths whose proposals merge by themselves, unreviewed
    #[command(after_help = "Example:\n  crewline spec policy --auto-merge 'notes/**'")]
    Policy {
        /// A file, a folder or a glob; may be repeated, and replaces the list
        #[arg(long, value_name = "PATTERN")]
        auto_merge: Option<Vec<String>>,
        /// Review everything again
        #[arg(long, conflicts_with = "auto_merge")]
        off: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The proposal's id, or enough of its start
    proposal: String,
}

impl Target {
    async fn find(&self, context: &Context) -> Result<ProposalId> {
        if let Ok(id) = self.proposal.parse() {
            return Ok(id);
        }
        let start = format!("prp_{}", self.proposal.trim().to_lowercase().trim_start_matches("prp_"));
        let mut all = context.client.owner(request::SpecProposals { crew: context.crew(), all: true }).await?;
        all.retain(|proposal| start != "prp_" && proposal.id.to_string().starts_with(&start));
        match &all[..] {
            [only] => Ok(only.id),
            [] => bail!("There is no proposal {:?}. `crewline spec proposals` lists them.", self.proposal),
            _ => bail!("{} proposals have an id that starts with {start}. Give more of it.", all.len()),
        }
    }
}

fn lines(text: &str) -> Result<CommentOn, std::num::ParseIntError> {
    input::lines(text).map(|(first, last)| last.map_or(CommentOn::Line(first), |last| CommentOn::Lines(first, last)))
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let (Context { client, options }, crew) = (&context, context.crew());
        let moved = |verb, moved| options.show(&moved, |moved| show_moved(verb, moved));
        let settled = |proposal| options.show(&proposal, |proposal| output::line(headline(proposal)));
        match self {
            Self::List { rev } => options.show(&client.owner(request::SpecList { crew, rev }).await?, show_list),
            Self::Read { path, rev } => {
                let spec = client.owner(request::SpecRead { crew, path, rev }).await?;
                if options.json { output::json(&spec) } else { output::result(&spec.content) }
            }
            Self::Search { query, under } => {
                let search = request::SpecSearch { crew, query: query.join(" "), paths: under };
                options.show(&client.owner(search).await?, show_hits)
            }
            Self::Publish { dir, paths } => super::change::publish_specs(&context, &dir, paths).await,
            Self::Import { dir, force } => {
                moved("Imported", client.owner(request::SpecImport { crew, dir: input::absolute(&dir)?, force }).await?)
            }
            Self::Export { dir } => {
                moved("Exported", client.owner(request::SpecExport { crew, dir: input::absolute(&dir)? }).await?)
            }
            Self::Remove { path } => moved("Removed", client.owner(request::SpecRemove { crew, path }).await?),
            Self::Proposals { all } => {
                let proposals = client.owner(request::SpecProposals { crew, all }).await?;
                options.show_list(&proposals, "No proposal waits.", show_proposals)
            }
            Self::Diff(target) => {
                let proposal = target.find(&context).await?;
                options.show(&client.owner(request::SpecDiff { crew, proposal, mark_seen: true }).await?, show_diff)
            }
            Self::Comment { target, text, line, quote, thread } => {
                let on = line.or(quote.map(CommentOn::Quote)).or(thread.map(CommentOn::Thread));
                let (proposal, body) = (target.find(&context).await?, input::text(text)?);
                let comment = request::SpecComment {
                    crew,
                    proposal,
                    commit: None,
                    on: on.unwrap_or(CommentOn::FirstChange),
                    body,
                };
                options.show(&client.owner(comment).await?, |thread| show_thread(Screen::default(), thread))
            }
            Self::Resolve { thread } => settled(client.owner(request::SpecResolve { crew, thread }).await?),
            Self::Approve { target, commit } => {
                let proposal = target.find(&context).await?;
                settled(client.owner(request::SpecApprove { crew, proposal, commit }).await?)
            }
            Self::Reject { target, reason } => {
                let proposal = target.find(&context).await?;
                settled(client.owner(request::SpecReject { crew, proposal, reason }).await?)
            }
            Self::Policy { auto_merge, off } => {
                let patterns = auto_merge.or(off.then(Vec::new));
                let patterns = client.owner(request::SpecPolicy { crew, patterns }).await?;
                options.show(&patterns, |patterns| match &patterns[..] {
                    [] => output::line("Every proposal waits for your review."),
                    _ => output::line(format!("Proposals to these paths merge unreviewed: {}", patterns.join(", "))),
                })
            }
        }
    }
}

fn show_moved(verb: &str, moved: &SpecsMoved) -> Screen {
    let commit = moved.commit.as_ref().map_or(String::new(), |commit| format!(" The specs are at commit {commit}."));
    let screen = output::line(format!("{verb} {}.{commit}", count(moved.documents, "spec")));
    let screen = moved.replaced.iter().fold(screen, |screen, path| screen.line(format!("  changed {path}")));
    match moved.skipped {
        0 => screen,
        skipped => screen.hint(format!("Left out {}: not Markdown.", count(skipped, "file"))),
    }
}

fn show_list(list: &SpecList) -> Screen {
    let Some(commit) = &list.commit else {
        return output::line("No spec is approved yet. See: crewline spec import --help");
    };
    let rows = list.documents.iter().map(|spec| {
        [spec.path.clone(), spec.links.len().to_string(), spec.backlinks.len().to_string(), spec.title.clone()]
    });
    Screen::default().table(["PATH", "LINKS", "BACKLINKS", "TITLE"], rows).hint(format!("At commit {commit}"))
}

fn show_hits(found: &SpecHits) -> Screen {
    let lines = found.hits.iter().map(|hit| format!("{}:{}: {}", hit.path, hit.line, hit.text));
    let total = format!("{} found, {} shown.", count(found.total, "spec"), found.hits.len());
    lines.fold(Screen::default(), Screen::line).hint(total)
}

fn show_proposals(proposals: &[ProposalView]) -> Screen {
    let rows = proposals.iter().map(|proposal| {
        let ProposalView { id, crew, author, path, summary, status, revision, unresolved_threads: threads, .. } =
            proposal;
        let (author, summary) = (format!("@{author}"), text::excerpt(summary));
        [
            id.to_string(),
            crew.clone(),
            author,
            status.to_string(),
            revision.to_string(),
            threads.to_string(),
            path.clone(),
            summary,
        ]
    });
    Screen::default().table(["ID", "CREW", "FROM", "STATUS", "REVISION", "THREADS", "PATH", "SUMMARY"], rows)
}

fn headline(proposal: &ProposalView) -> String {
    let ProposalView { id, author, path, status, revision, .. } = proposal;
    let threads = count(proposal.unresolved_threads, "unresolved thread");
    format!("{id} by @{author} · {path} · revision {revision} · {status} · {threads}")
}

pub fn show_diff(shown: &ProposalDiff) -> Screen {
    let screen = Screen::default().heading(headline(&shown.proposal)).body(&shown.proposal.summary);
    let screen = screen.hint(format!("commit {}", shown.proposal.commit)).line("").line(shown.diff.trim_end());
    shown.threads.iter().fold(screen, |screen, thread| show_thread(screen.line(""), thread))
}

fn show_thread(screen: Screen, thread: &ThreadView) -> Screen {
    let line = thread.line.map_or(String::new(), |line| format!(" at line {line}"));
    let state = if thread.resolved { "resolved" } else { "unresolved" };
    let screen = screen.heading(format!("{} · {}{line} · {state}", thread.id, thread.anchor)).body(&thread.quote);
    thread
        .comments
        .iter()
        .fold(screen, |screen, comment| screen.line(format!("@{}:", comment.from)).body(&comment.body))
}
