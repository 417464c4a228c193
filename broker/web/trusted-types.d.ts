// The part of the Trusted Types API that dom.js uses. TypeScript's own library lacks it.
interface Window {
  trustedTypes?: {
    createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string };
  };
}
