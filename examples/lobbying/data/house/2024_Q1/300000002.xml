<?xml version="1.0" encoding="utf-8"?>
<LOBBYINGDISCLOSURE2>
  <organizationName>Example Advocacy LLC</organizationName>
  <zip>00802</zip>
  <clientName>Sample Ferry Company</clientName>
  <senateID>9001-12</senateID>
  <houseID>490010001</houseID>
  <reportYear>2024</reportYear>
  <reportType>Q1</reportType>
  <income>$21,200.00</income>
  <expenses>
  </expenses>
  <signedDate>4/18/2024 3:10:50 PM</signedDate>
  <alis>
    <ali_info>
      <issueAreaCode>MAR</issueAreaCode>
      <specific_issues><description>Grants for ferry terminals</description></specific_issues>
      <federal_agencies>U.S. SENATE, U.S. HOUSE OF REPRESENTATIVES</federal_agencies>
      <lobbyists>
        <lobbyist><lobbyistFirstName>Lobbyist</lobbyistFirstName><lobbyistLastName>A</lobbyistLastName><lobbyistNew>N</lobbyistNew></lobbyist>
        <lobbyist><lobbyistFirstName>Lobbyist</lobbyistFirstName><lobbyistLastName>B</lobbyistLastName><lobbyistNew>Y</lobbyistNew></lobbyist>
        <lobbyist><lobbyistFirstName> </lobbyistFirstName><lobbyistLastName> </lobbyistLastName><lobbyistNew>N</lobbyistNew></lobbyist>
      </lobbyists>
    </ali_info>
    <ali_info>
      <issueAreaCode> </issueAreaCode>
      <specific_issues><description> </description></specific_issues>
      <lobbyists/>
    </ali_info>
  </alis>
</LOBBYINGDISCLOSURE2>
