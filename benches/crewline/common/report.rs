//! Markdown tables, to be pasted into the manual.

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

/// Three significant digits below 1,000, and a whole number from there.
pub fn figure(value: f64) -> String {
    if value >= 999.5 {
        return grouped(value.round() as usize);
    }
    let decimals = if value == 0.0 { 0 } else { (2 - value.abs().log10().floor() as i32).clamp(0, 4) };
    format!("{value:.*}", decimals as usize)
}

pub fn grouped(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

pub fn verdict(met: bool) -> String {
    if met { "met" } else { "**missed**" }.into()
}
