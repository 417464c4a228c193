//! The demo for the web page: the same shop at a pace that can be watched, with something on every page.

use std::fs;

use anyhow::Result;
use crewline_shared::client::{Client, Identity};
use crewline_shared::ids::CallId;
use crewline_shared::mcp::{Tool, ToolCall};
use crewline_shared::protocol::{CrewChange, Engine, request};
use serde_json::{Value, json};

use super::backlog;
use super::stage::Stage;
use crate::commands::web;
use crate::output;

const PRICES: &str = "# Prices\n\nEach line of `prices.txt` is a name and a whole number.\n\nNothing is free.\n\n\
                      Prices change only while the shop is [closed](hours.md).\n";
const HOURS: &str = "# Opening hours\n\nThe shop opens every weekday, and `hours.txt` says when.\n\nSee also [the prices](prices.md).\n";

/// It goes on until it is interrupted.
pub async fn play(stage: &Stage) -> Result<()> {
    let (client, specs) = (&stage.context.client, stage.folder("specs")?);
    backlog::open_shop(stage, "3").await?;
    fs::write(specs.join("prices.md"), PRICES)?;
    fs::write(specs.join("hours.md"), HOURS)?;
    client
        .owner(request::SetCrew {
            crew: "demo".into(),
            change: CrewChange { specs: Some(true), ..CrewChange::default() },
        })
        .await?;
    client.owner(request::SpecImport { crew: None, dir: specs, force: false }).await?;

    stage.add_bot("lead", "Plans the shop's week", Engine::External, None).await?;
    let token = client.owner(request::BotToken(stage.context.bot("lead".into()))).await?.token;
    let lead = Client::new(client.endpoint().clone(), Identity::Bot(token));
    let content = PRICES.replace("Nothing is free.", "Nothing is free, except:\n\n- tap water\n- a second cup of tea");
    call(&lead, Tool::SpecRead, json!({"path": "prices.md"})).await?;
    call(
        &lead,
        Tool::SpecPropose,
        json!({"path": "prices.md", "content": content, "summary": "Let two things be free"}),
    )
    .await?;
    call(
        &lead,
        Tool::SendMessage,
        json!({"to": "owner", "kind": "task", "body": "Should the shop open on Saturdays?"}),
    )
    .await?;

    backlog::add_list(stage).await?;
    web::open(&stage.context, false).await?;
    output::remark("You are the owner: review the changes, and answer @lead. Ctrl-C ends the demo.");
    std::future::pending().await
}

async fn call(bot: &Client, tool: Tool, arguments: Value) -> Result<()> {
    let call = ToolCall { tool, arguments: serde_json::from_value(arguments)? };
    bot.bot(CallId::fresh(), request::Tool { call, read: Vec::new(), unwakeable: false, reader: None }).await?;
    Ok(())
}
