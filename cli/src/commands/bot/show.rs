//! One bot as people read it.

use crewline_shared::protocol::BotView;

use crate::output::Screen;

pub fn draw(bot: &BotView) -> Screen {
    let settings = &bot.settings;
    let place = if bot.terminal { ", in a terminal" } else { "" };
    let mut fields = vec![
        ("State", format!("{}{place}", bot.presence)),
        ("Role", bot.role.clone()),
        ("Folder", bot.dir.display().to_string()),
        ("Open tasks", bot.open_tasks.to_string()),
        ("Waiting mail", bot.waiting_mail.to_string()),
        ("Program", bot.program.iter().map(|word| format!("{word:?} ")).collect()),
    ];
    fields
        .extend(settings.worktree.iter().map(|tree| ("Branch", format!("{} of {}", tree.branch, tree.repo.display()))));
    fields.extend(settings.setup.iter().map(|setup| ("Set-up", setup.clone())));
    fields.extend(settings.model.iter().map(|model| ("Model", model.clone())));
    for (label, rules) in [("Allowed", &settings.allow), ("Granted", &settings.grants), ("Denied", &settings.deny)] {
        fields.extend(rules.iter().map(|rule| (label, rule.clone())));
    }
    fields.extend(settings.mcp_servers.keys().map(|name| ("MCP server", name.clone())));
    fields.extend(settings.env.keys().map(|name| ("Variable", name.clone())));
    fields.extend(settings.repo_hooks.then(|| ("Repo hooks", "its folder's Claude Code settings apply".to_owned())));
    for (may, deed) in [(settings.propose, "propose"), (settings.comment, "comment")] {
        fields.extend((!may).then(|| ("Specs", format!("may not {deed}"))));
    }
    let heading = format!("@{} · crew {} · {} bot", bot.handle, bot.crew, bot.engine);
    let screen = Screen::default().heading(heading).fields(fields);
    settings.instructions.iter().fold(screen, |screen, text| screen.line("").heading("Instructions").body(text))
}
